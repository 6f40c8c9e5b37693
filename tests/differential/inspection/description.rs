//! Compares `describe_clusters` with a search over every interval and category.

use fastrand::Rng;
use polars_cvi::{
    Contrast, DescriptionOptions, Metric, NullableColumn, Summary, describe_clusters,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::assertions::{Tabular, impl_tabular};
use crate::dataset_spec::{DatasetSpec, generate_small_specs};
use crate::harness::{check_engines, check_property};
use crate::reference::frame::compute_squared_distance;
use crate::reference::{Frame, max, mean, safe_divide, sort_values};

impl Tabular for Summary {
    fn to_cells(&self) -> Vec<Option<f64>> {
        match *self {
            Self::Median(value) => vec![Some(value), None],
            Self::Frequency(value, fraction) => vec![Some(value), Some(fraction)],
            Self::Nulls(fraction) => vec![None, Some(fraction)],
        }
    }
}

impl_tabular! {
    Contrast: |contrast| [contrast.effect_size, contrast.inside, contrast.outside];
}

/// The values of one input column in each row of a frame, or `None` for a null.
struct Feature {
    values: Vec<Option<Vec<f64>>>,
    width: usize,
    is_categorical: bool,
}

impl Feature {
    /// Returns the sorted non-null values of a scalar feature in `rows`.
    fn list_values(&self, rows: &[usize]) -> Vec<f64> {
        sort_values(rows.iter().filter_map(|&i| Some(self.values[i].as_ref()?[0])))
    }

    fn compute_null_fraction(&self, rows: &[usize]) -> Option<f64> {
        let value_count = rows.iter().filter(|&&i| self.values[i].is_some()).count();
        (!rows.is_empty()).then(|| (rows.len() - value_count) as f64 / rows.len() as f64)
    }

    fn contrast_values(&self, sides: [&[f64]; 2]) -> Contrast {
        let mut candidates = sort_values(sides.concat());
        candidates.dedup();
        let count_between = |low: f64, high: f64| {
            sides.map(|side| {
                side.partition_point(|&x| x <= high) - side.partition_point(|&x| x < low)
            })
        };
        let compute_difference = |low: f64, high: f64| {
            let [a, b] = count_between(low, high);
            (a * sides[1].len()).abs_diff(b * sides[0].len()) as f64
                / (sides[0].len() * sides[1].len()) as f64
        };
        let summarize = |side: usize, value: f64| {
            let count = count_between(value, value)[side];
            Summary::Frequency(value, count as f64 / sides[side].len() as f64)
        };
        let [inside_center, outside_center] = sides.map(|side| self.find_center(side));
        if self.is_categorical {
            let category =
                find_first_maximum(&candidates, |value| compute_difference(value, value));
            let values = if inside_center == outside_center {
                [category; 2]
            } else {
                [inside_center, outside_center]
            };
            let effect_size = compute_difference(category, category);
            return Contrast {
                effect_size,
                inside: summarize(0, values[0]),
                outside: summarize(1, values[1]),
            };
        }
        let intervals = (candidates.iter().enumerate())
            .flat_map(|(i, &low)| candidates[i..].iter().map(move |&high| (low, high)));
        let effect_size = max(intervals.map(|(low, high)| compute_difference(low, high))).unwrap();
        let [inside, outside] =
            match inside_center == outside_center && candidates.contains(&inside_center) {
                true => [0, 1].map(|side| summarize(side, inside_center)),
                false => [inside_center, outside_center].map(Summary::Median),
            };
        Contrast { effect_size, inside, outside }
    }

    /// Returns the median or the most frequent of the sorted `values`.
    fn find_center(&self, values: &[f64]) -> f64 {
        let count_equal = |value| values.iter().filter(|&&other| other == value).count() as f64;
        match self.is_categorical {
            true => find_first_maximum(values, count_equal),
            false => (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0,
        }
    }

    fn contrast_rows(&self, sides: [&[usize]; 2]) -> Option<Contrast> {
        let nulls = [self.compute_null_fraction(sides[0])?, self.compute_null_fraction(sides[1])?];
        let [inside, outside] = nulls.map(Summary::Nulls);
        let mut contrast = Contrast { effect_size: (nulls[0] - nulls[1]).abs(), inside, outside };
        if nulls[0] < 1.0 && nulls[1] < 1.0 {
            let values = sides.map(|rows| self.list_values(rows));
            let value_contrast = self.contrast_values([&values[0], &values[1]]);
            let value_effect = value_contrast.effect_size * (1.0 - nulls[0].max(nulls[1]));
            let effect_size = (contrast.effect_size + value_effect).min(1.0);
            let larger =
                if value_effect > contrast.effect_size { value_contrast } else { contrast };
            contrast = Contrast { effect_size, ..larger };
        }
        (contrast.effect_size > 0.0).then_some(contrast)
    }

    /// Returns this feature's term of the distance from each of `rows` to their center.
    fn measure_rows(&self, rows: &[usize]) -> Vec<f64> {
        let points = Vec::from_iter(rows.iter().filter_map(|&i| self.values[i].as_ref()));
        let (center, range) = match self.width {
            _ if points.is_empty() => return vec![0.0; rows.len()],
            1 => {
                let all_values = self.list_values(&Vec::from_iter(0..self.values.len()));
                let tail_count = all_values.len() / 20;
                let range = all_values[all_values.len() - 1 - tail_count] - all_values[tail_count];
                (
                    vec![self.find_center(&self.list_values(rows))],
                    if self.is_categorical { 1.0 } else { range },
                )
            }
            width => {
                // Offsets from the first point keep the centroid of equal points exact.
                let centroid = Vec::from_fn(width, |i| {
                    points[0][i] + mean(points.iter().map(|point| point[i] - points[0][i])).unwrap()
                });
                let radii =
                    points.iter().map(|point| compute_squared_distance(point, &centroid).sqrt());
                let range = max(radii).unwrap();
                (centroid, range)
            }
        };
        let null_fraction = self.compute_null_fraction(rows).unwrap();
        let measure_row = |&i: &usize| {
            self.values[i].as_ref().map_or(1.0 - null_fraction, |point| {
                let distance = safe_divide(compute_squared_distance(point, &center).sqrt(), range);
                null_fraction + (1.0 - null_fraction) * distance.min(1.0)
            })
        };
        rows.iter().map(measure_row).collect()
    }
}

fn find_first_maximum(values: &[f64], get_key: impl Fn(f64) -> f64) -> f64 {
    values.iter().copied().reduce(|a, b| if get_key(b) > get_key(a) { b } else { a }).unwrap()
}

fn split_into_features(frame: &Frame, columns: &[NullableColumn]) -> Vec<Feature> {
    let mut start = 0;
    let read_column = |&NullableColumn { column, is_null }: &NullableColumn| {
        let range = start..start + column.width;
        start = range.end;
        let values = frame.rows.iter().map(|row| {
            (!is_null[row.input_index as usize]).then(|| row.features[range.clone()].to_vec())
        });
        let is_categorical = matches!(column.values, polars_cvi::Values::Categories(_));
        Feature { values: values.collect(), width: column.width, is_categorical }
    };
    columns.iter().map(read_column).collect()
}

#[test]
fn describe_clusters_matches_reference() {
    // The reference is quadratic in the rows for each class and each feature.
    let specs = generate_small_specs()
        .prop_filter("a distance matrix has no features", |spec| spec.metric != Metric::Precomputed)
        .prop_map(|mut spec| {
            spec.row_count = spec.row_count.min(150);
            if !spec.seed.is_multiple_of(3) && spec.feature_count < 20 {
                spec.storage.max_column_width = 1;
            }
            spec
        });
    let generate_options = |_: &DatasetSpec| {
        (select(vec![1, 3, 1000]), select(vec![0.0, 0.1, 0.7]), any::<u64>().no_shrink())
    };
    check_property(150, specs, generate_options, |input, &(top, null_probability, seed)| {
        let frame = input.to_frame();
        input.with_columns(|columns| {
            let mut rng = Rng::with_seed(seed);
            let null_masks = Vec::from_fn(columns.len(), |_| {
                Vec::from_fn(input.len(), |_| rng.f64() < null_probability)
            });
            let columns = Vec::from_fn(columns.len(), |i| NullableColumn {
                column: columns[i],
                is_null: &null_masks[i],
            });
            let features = split_into_features(&frame, &columns);

            // Exemplars are compared by their distances, since rounding can break a tie.
            let mut row_distances = vec![f64::NAN; input.len()];
            let mut expected = Vec::new();
            for (label, rows) in frame.list_labels().into_iter().zip(frame.list_classes()) {
                let terms =
                    Vec::from_iter(features.iter().map(|feature| feature.measure_rows(&rows)));
                let distances =
                    Vec::from_fn(rows.len(), |i| terms.iter().map(|term| term[i]).sum());
                for (&i, &distance) in rows.iter().zip(&distances) {
                    row_distances[frame.rows[i].input_index as usize] = distance;
                }
                let nearest = Vec::from_iter(sort_values(distances).into_iter().take(top));
                let other_rows = frame.list_other_class(rows[0]);
                let mut contrasts: Vec<(usize, Contrast)> = (features.iter().enumerate())
                    .filter(|(_, feature)| feature.width == 1)
                    .filter_map(|(i, feature)| {
                        Some((i, feature.contrast_rows([&rows, &other_rows])?))
                    })
                    .collect();
                contrasts.sort_by(|a, b| b.1.effect_size.total_cmp(&a.1.effect_size));
                contrasts.truncate(top);
                expected.push(((label, rows.len()), (nearest, contrasts)));
            }
            check_engines(&expected, || {
                let table =
                    describe_clusters(&columns, &input.labels, &DescriptionOptions { top })?;
                Ok(Vec::from_iter(table.into_iter().map(|row| {
                    let nearest =
                        Vec::from_iter(row.exemplars.iter().map(|&i| row_distances[i as usize]));
                    ((row.class, row.size), (nearest, row.features))
                })))
            })
        })
    });
}
