//! Labeled rows, with their tie-breaking ranks and pairwise distances.

use std::collections::{BTreeMap, BTreeSet};

use polars_cvi::{Metric, NOISE};

use super::{max, mean, min};

#[derive(Clone, Debug)]
pub struct Row {
    /// The index of the row in the input, which also counts the rows with a missing label.
    pub input_index: u32,
    pub features: Vec<f64>,
    pub label: u32,
}

#[derive(Clone)]
pub struct Frame {
    pub rows: Vec<Row>,
    /// The number of trailing features that are category codes.
    pub categorical_count: usize,
    /// Whether the features are precomputed distances to the input rows.
    pub is_precomputed: bool,
}

pub type Matrix = Vec<Vec<f64>>;

impl Frame {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn feature_count(&self) -> usize {
        self.rows.first().map_or_default(|row| row.features.len())
    }

    pub fn get_label(&self, i: usize) -> u32 {
        self.rows[i].label
    }

    pub fn filter(&self, predicate: impl Fn(&Row) -> bool) -> Frame {
        let rows = self.rows.iter().filter(|row| predicate(row)).cloned().collect();
        Frame { rows, ..*self }
    }

    pub fn without_noise(&self) -> Frame {
        self.filter(|row| row.label != NOISE)
    }

    /// Returns the indices of all rows.
    pub fn list_rows(&self) -> Vec<usize> {
        (0..self.len()).collect()
    }

    /// Returns the indices of all rows except `i`.
    pub fn list_other_rows(&self, i: usize) -> Vec<usize> {
        (0..self.len()).filter(|&j| j != i).collect()
    }

    /// Returns the distinct labels other than `NOISE`, in ascending order.
    pub fn list_labels(&self) -> Vec<u32> {
        let labels: BTreeSet<u32> = self.rows.iter().map(|row| row.label).collect();
        labels.into_iter().filter(|&label| label != NOISE).collect()
    }

    /// Returns the row indices of each class, in the order of [`Frame::list_labels`].
    pub fn list_classes(&self) -> Vec<Vec<usize>> {
        self.list_labels().into_iter().map(|label| self.list_members(label)).collect()
    }

    /// Returns the indices of the rows that have `label`.
    pub fn list_members(&self, label: u32) -> Vec<usize> {
        (0..self.len()).filter(|&i| self.get_label(i) == label).collect()
    }

    /// Returns the indices of the other rows that have the same label as row `i`.
    pub fn list_same_class(&self, i: usize) -> Vec<usize> {
        (0..self.len()).filter(|&j| j != i && self.get_label(j) == self.get_label(i)).collect()
    }

    /// Returns the indices of the rows whose label differs from that of row `i`.
    pub fn list_other_class(&self, i: usize) -> Vec<usize> {
        (0..self.len()).filter(|&j| self.get_label(j) != self.get_label(i)).collect()
    }

    /// Returns the rank of each row when sorted by features, then label, then index.
    pub fn compute_ranks(&self) -> Vec<usize> {
        self.compute_ranks_by(|i| self.get_sort_key(i).map(|key| (key, self.get_label(i))))
    }

    /// Returns the features of row `i`, or `None` for a precomputed matrix, which has none.
    pub fn get_sort_key(&self, i: usize) -> Option<Vec<f64>> {
        (!self.is_precomputed).then(|| self.rows[i].features.clone())
    }

    /// Returns the rank of each row when sorted by `get_key`, then index.
    pub fn compute_ranks_by<K: PartialOrd>(&self, get_key: impl Fn(usize) -> K) -> Vec<usize> {
        let (mut order, keys) = (self.list_rows(), Vec::from_fn(self.len(), get_key));
        order.sort_by(|&i, &j| keys[i].partial_cmp(&keys[j]).expect("sort keys are not NaN"));
        let mut ranks = vec![0; self.len()];
        for (rank, i) in order.into_iter().enumerate() {
            ranks[i] = rank;
        }
        ranks
    }

    /// Moves each row's entry of `results` to the row's input index, in a list of `input_row_count`
    /// entries. Input rows that are not in this frame get `None`.
    pub fn scatter_to_rows<T>(
        &self,
        input_row_count: usize,
        results: impl IntoIterator<Item = T>,
    ) -> Vec<Option<T>> {
        let input_indices = self.rows.iter().map(|row| row.input_index);
        let mut results: BTreeMap<u32, T> = input_indices.zip(results).collect();
        Vec::from_fn(input_row_count, |input_index| results.remove(&(input_index as u32)))
    }

    pub fn compute_distances(&self, metric: Metric) -> Matrix {
        if metric == Metric::Precomputed {
            let get_entry = |a: &Row, b: &Row| a.features[b.input_index as usize];
            let get_row = |a| self.rows.iter().map(|b| get_entry(a, b)).collect();
            return self.rows.iter().map(get_row).collect();
        }
        let to_point = |row: &Row| match metric {
            Metric::Cosine => normalize_vector(&row.features),
            Metric::Correlation => normalize_vector(&subtract_mean(&row.features)),
            _ => row.features.clone(),
        };
        let points: Matrix = self.rows.iter().map(to_point).collect();
        let weights = self.compute_gower_weights();
        let compute_distance = |a: &[f64], b: &[f64]| {
            let differences = a.iter().zip(b).map(|(a, b)| (a - b).abs());
            match metric {
                Metric::Euclidean => compute_squared_distance(a, b).sqrt(),
                Metric::Sqeuclidean => compute_squared_distance(a, b),
                Metric::Manhattan => differences.sum(),
                // For unit vectors this equals 1 − cos, but avoids its cancellation.
                Metric::Cosine | Metric::Correlation => compute_squared_distance(a, b) / 2.0,
                Metric::Gower => {
                    let terms = differences.zip(&weights);
                    mean(terms.map(|(difference, weight)| (difference * weight).min(1.0))).unwrap()
                }
                Metric::Haversine => {
                    let [latitude_term, longitude_term] =
                        [0, 1].map(|i| ((a[i] - b[i]) / 2.0).sin().powi(2));
                    let haversine = latitude_term + a[0].cos() * b[0].cos() * longitude_term;
                    2.0 * haversine.sqrt().min(1.0).asin()
                }
                Metric::Hamming => {
                    differences.filter(|&difference| difference > 0.0).count() as f64
                        / a.len() as f64
                }
                Metric::Jaccard => {
                    let union = a.iter().zip(b).filter(|&(&a, &b)| a != 0.0 || b != 0.0);
                    mean(union.map(|(&a, &b)| f64::from(a == 0.0 || b == 0.0))).unwrap_or(0.0)
                }
                Metric::Precomputed => unreachable!("precomputed distances are returned above"),
            }
        };
        points.iter().map(|a| points.iter().map(|b| compute_distance(a, b)).collect()).collect()
    }

    /// Returns the factor by which each feature's difference is scaled before it is clipped to 1.
    fn compute_gower_weights(&self) -> Vec<f64> {
        Vec::from_fn(self.feature_count(), |feature_index| {
            let iter_values = || self.rows.iter().map(|row| row.features[feature_index]);
            let range = max(iter_values()).unwrap() - min(iter_values()).unwrap();
            let is_categorical = feature_index + self.categorical_count >= self.feature_count();
            if !is_categorical && range > 0.0 { 1.0 / range } else { 1.0 }
        })
    }
}

pub fn compute_squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

fn subtract_mean(point: &[f64]) -> Vec<f64> {
    let mean_value = mean(point.iter().copied()).unwrap();
    point.iter().map(|value| value - mean_value).collect()
}

fn normalize_vector(point: &[f64]) -> Vec<f64> {
    let max_magnitude = max(point.iter().map(|value| value.abs())).unwrap();
    let scaled = point.iter().map(|value| value / max_magnitude);
    let norm = scaled.clone().map(|value| value * value).sum::<f64>().sqrt();
    scaled.map(|value| value / norm).collect()
}
