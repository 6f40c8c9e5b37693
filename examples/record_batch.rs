//! Scores an Arrow RecordBatch without Python: `cargo run --example record_batch --features arrow`.

use std::f64::consts::TAU;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch};
use arrow_schema::ArrowError;
use polars_cvi::arrow::Labeled;
use polars_cvi::{Dcsi, Disco, Index, Silhouette};

fn main() -> Result<(), ArrowError> {
    // Two concentric rings score high on the density-based indices, and low on the silhouette.
    let get_radius = |row: i32| 1 + row % 2;
    let build_column = |project: fn(f64) -> f64| -> ArrayRef {
        let compute_value =
            |row| f64::from(get_radius(row)) * project(TAU * f64::from(row) / 1000.0);
        Arc::new(Float64Array::from_iter_values((0..1000).map(compute_value)))
    };
    let batch = RecordBatch::try_from_iter([
        ("x", build_column(f64::cos)),
        ("y", build_column(f64::sin)),
        ("ring", Arc::new(Int32Array::from_iter_values((0..1000).map(get_radius)))),
    ])?;

    let scores = Labeled::new(&batch, &["x", "y"], "ring", Some("-1"))?.scores(&[
        Index::Disco(Disco::default()),
        Index::Dcsi(Dcsi::default()),
        Index::Silhouette(Silhouette::default()),
    ])?;
    for (field, column) in scores.schema().fields().iter().zip(scores.columns()) {
        println!("{:<12}{:.3}", field.name(), column.as_primitive::<Float64Type>().value(0));
    }
    Ok(())
}
