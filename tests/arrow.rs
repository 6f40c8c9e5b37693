//! Tests that the Arrow interface returns the same scores as the core on the same values.

use std::sync::Arc;

use arrow_array::types::Float64Type;
use arrow_array::{
    ArrayRef, Date32Array, FixedSizeListArray, Float64Array, Int64Array, ListArray, MapArray,
    RecordBatch, StringArray, StructArray,
};
use arrow_cast::cast;
use arrow_schema::DataType;
use polars_cvi::arrow::Labeled;
use polars_cvi::{Column, Dataset, Dunn, Index, MISSING, N3, NOISE, Values};

const X: [f64; 8] = [0.0, 1.0, 3.0, 9.0, 10.0, 14.0, 30.0, 2.0];
const Y: [f64; 8] = [1.0, 0.0, 2.0, 5.0, 7.0, 6.0, 0.0, 4.0];
const LABELS: [i64; 8] = [7, 7, 7, 40, 40, 40, -1, 7];
const CODES: [u32; 8] = [0, 0, 0, 1, 1, 1, NOISE, 0];

fn build_floats(values: impl Into<Float64Array>) -> ArrayRef {
    Arc::new(values.into())
}

fn build_labels() -> ArrayRef {
    Arc::new(Int64Array::from(LABELS.to_vec()))
}

fn build_dictionary_dtype() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

/// Returns the rows of `X` and `Y`, with the last one replaced by `last_row`.
fn build_points(last_row: Option<Vec<Option<f64>>>) -> Vec<Option<Vec<Option<f64>>>> {
    (0..7).map(|row| Some(vec![Some(X[row]), Some(Y[row])])).chain([last_row]).collect()
}

fn build_lists(last_row: Option<Vec<Option<f64>>>) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(build_points(last_row)))
}

fn build_batch(features: &[ArrayRef], labels: ArrayRef) -> RecordBatch {
    let columns = ["a", "b"].into_iter().zip(features.iter().cloned());
    RecordBatch::try_from_iter(columns.chain([("label", labels)])).unwrap()
}

/// Passes every column as a feature, including the label, which `Labeled` must exclude.
fn read_batch(batch: &RecordBatch) -> Result<Labeled, arrow_schema::ArrowError> {
    let schema = batch.schema();
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    Labeled::new(batch, &names, "label", Some("-1"))
}

/// Asserts that every index scores `batch` as the core scores `X` and `Y` with the label `codes`.
#[track_caller]
fn assert_scores_match_core(batch: &RecordBatch, codes: &[u32]) {
    let columns = [&X, &Y].map(|values| Column { name: "", width: 1, values: Values::F64(values) });
    let dataset = Dataset::new(&columns, codes).unwrap();
    let scores = read_batch(batch).unwrap().scores(&Index::all()).unwrap();
    for index in Index::all() {
        let expected = build_floats(vec![dataset.score(&index).unwrap().ok()]);
        assert_eq!(&scores[index.info().name], &expected, "{}", index.info().name);
    }
}

#[test]
fn features_of_any_numeric_type_score_as_float64() {
    for dtype in [DataType::Float64, DataType::Float32, DataType::UInt8, DataType::Decimal128(9, 2)]
    {
        let features = [X, Y].map(|values| cast(&build_floats(values.to_vec()), &dtype).unwrap());
        assert_scores_match_core(&build_batch(&features, build_labels()), &CODES);
    }
}

#[test]
fn nested_features_are_flattened() {
    let last_row = Some(vec![Some(X[7]), Some(Y[7])]);
    let fixed_size_lists = FixedSizeListArray::from_iter_primitive::<Float64Type, _, _>(
        build_points(last_row.clone()),
        2,
    );
    let fields = vec![("x", build_floats(X.to_vec())), ("y", build_floats(Y.to_vec()))];
    let structs = StructArray::try_from(fields).unwrap();
    for feature in [build_lists(last_row), Arc::new(fixed_size_lists), Arc::new(structs)] {
        assert_scores_match_core(&build_batch(&[feature], build_labels()), &CODES);
    }
}

#[test]
fn labels_of_any_dtype_encode_classes_and_noise() {
    let features = [build_floats(X.to_vec()), build_floats(Y.to_vec())];
    for dtype in [DataType::Int8, DataType::Float32, DataType::Utf8View, build_dictionary_dtype()] {
        assert_scores_match_core(
            &build_batch(&features, cast(&build_labels(), &dtype).unwrap()),
            &CODES,
        );
    }
    let signed_zeros = build_floats(vec![0.0, -0.0, 0.0, 1.0, 1.0, 1.0, -1.0, -0.0]);
    assert_scores_match_core(&build_batch(&features, signed_zeros), &CODES);
}

#[test]
fn null_features_or_null_label_exclude_the_row() {
    let mut codes = CODES;
    codes[7] = MISSING;
    for last_row in [None, Some(vec![None, None])] {
        assert_scores_match_core(&build_batch(&[build_lists(last_row)], build_labels()), &codes);
    }
    let labels: Int64Array = LABELS[..7].iter().copied().map(Some).chain([None]).collect();
    assert_scores_match_core(&build_batch(&[build_lists(Some(vec![]))], Arc::new(labels)), &codes);
}

#[test]
fn one_null_excludes_its_row_except_under_gower() {
    let compute_scores = |last_row, indices: &[Index]| {
        read_batch(&build_batch(&[build_lists(last_row)], build_labels()))
            .unwrap()
            .scores(indices)
            .unwrap()
    };
    let indices = [N3::default().into(), Dunn::default().into()];
    // Gower imputes the null, and the last row is then nearest to the other class.
    let with_null_item = compute_scores(Some(vec![Some(16.0), None]), &indices);
    let with_null_row = compute_scores(None, &indices);
    assert_eq!(&with_null_item["dunn"], &with_null_row["dunn"]);
    assert_ne!(&with_null_item["n3"], &with_null_row["n3"]);
}

#[test]
fn list_length_is_not_validated_in_a_row_that_a_later_column_excludes() {
    let zeros = build_floats((0..8).map(|row| (row < 7).then_some(0.0)).collect::<Vec<_>>());
    let compute_dunn = |features: &[ArrayRef]| {
        read_batch(&build_batch(features, build_labels()))
            .unwrap()
            .scores(&[Dunn::default().into()])
            .unwrap()
    };
    assert_eq!(
        compute_dunn(&[build_lists(Some(vec![])), zeros]),
        compute_dunn(&[build_lists(None)])
    );
}

#[test]
fn sliced_batch_scores_only_its_rows() {
    let batch = build_batch(&[build_lists(Some(vec![]))], build_labels());
    let mut codes = CODES;
    (codes[0], codes[7]) = (MISSING, MISSING);
    assert_scores_match_core(&batch.slice(1, 6), &codes);
    assert_scores_match_core(&batch.slice(3, 0), &[MISSING; 8]);
}

#[test]
fn by_pair_preserves_the_label_dtype() {
    let names: ArrayRef = Arc::new(StringArray::from(vec!["b", "b", "a", "a", "c", "c"]));
    let x = build_floats(vec![0.0, 1.0, 3.0, 4.0, 10.0, 12.0]);
    let batch = build_batch(&[x], cast(&names, &build_dictionary_dtype()).unwrap());
    let pairs = read_batch(&batch).unwrap().by_pair(&[Index::Dunn(Dunn::default())]).unwrap();

    let build_dictionary =
        |names: Vec<&str>| cast(&StringArray::from(names), &build_dictionary_dtype()).unwrap();
    assert_eq!(&pairs["label_a"], &build_dictionary(vec!["a", "a", "b"]));
    assert_eq!(&pairs["label_b"], &build_dictionary(vec!["b", "c", "c"]));
    assert_eq!(&pairs["dunn"], &build_floats(vec![2.0, 3.0, 4.5]));
}

#[test]
fn by_pair_merges_batches_that_score_different_classes() {
    // Class 0 has a null in every row, so only the Gower metric, which imputes, scores it.
    let y = build_floats(Vec::from_fn(8, |row| (row >= 2).then_some(Y[row])));
    let labels = Arc::new(Int64Array::from(vec![0, 0, 1, 1, 1, 2, 2, 2]));
    let labeled = read_batch(&build_batch(&[build_floats(X.to_vec()), y], labels)).unwrap();
    let indices = [Dunn::default().into(), N3::default().into()];
    let merged = labeled.by_pair(&indices).unwrap();

    let gower_pairs = labeled.by_pair(&indices[1..]).unwrap();
    for name in ["label_a", "label_b", "n3"] {
        assert_eq!(&merged[name], &gower_pairs[name], "{name}");
    }
    assert_eq!(merged["dunn"].null_count(), 2);
    assert_eq!(&merged["dunn"].slice(2, 1), &labeled.by_pair(&indices[..1]).unwrap()["dunn"]);
}

#[test]
fn text_features_are_categories_under_gower() {
    let colors = StringArray::from(vec!["r", "r", "r", "g", "g", "g", "b", "r"]);
    let labeled = read_batch(&build_batch(&[Arc::new(colors)], build_labels())).unwrap();
    assert_eq!(
        &labeled.scores(&[Index::N3(N3::default())]).unwrap()["n3"],
        &build_floats(vec![1.0])
    );
    let error = labeled.scores(&[Index::Dunn(Dunn::default())]).unwrap_err();
    assert!(error.to_string().contains("gower"), "{error}");
}

#[test]
fn invalid_input_error_names_the_column_or_row() {
    let with_nan = build_floats(vec![0.0, 0.0, f64::NAN, 1.0, 1.0, 1.0, 1.0, 1.0]);
    let offsets: Vec<u32> = (0..=8).collect();
    let maps = MapArray::new_from_strings(["k"; 8].into_iter(), &build_labels(), &offsets).unwrap();
    let dates = Arc::new(Date32Array::from(vec![0; 8]));
    for (batch, expected_message) in [
        (
            build_batch(&[build_lists(Some(vec![Some(1.0)]))], build_labels()),
            "1 in row 7, but 2 in row 0",
        ),
        (build_batch(&[dates], build_labels()), "'a' has dtype Date32"),
        (build_batch(std::slice::from_ref(&with_nan), build_labels()), "NaN in row 2"),
        (build_batch(&[build_floats(X.to_vec())], with_nan.clone()), "holds NaN in row 2"),
        (build_batch(&[], build_labels()), "no feature"),
        (build_batch(&[Arc::new(maps)], build_labels()), "has dtype Map"),
    ] {
        let error =
            read_batch(&batch).and_then(|labeled| labeled.scores(&Index::all())).unwrap_err();
        assert!(error.to_string().contains(expected_message), "{error}");
    }
}
