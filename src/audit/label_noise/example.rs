//! One row as the models see it: its candidate classes, and the predictors of each.

/// The maximum number of classes in an [`Example`]: the label and six others. It keeps the memory
/// per row independent of the number of classes.
pub const MAX_CANDIDATES: usize = 7;

/// The square root of the class's fraction of the votes of the nearest quarter of the neighbors.
pub const NEAR_VOTES: usize = 0;
/// The same for all neighbors. It is 0 if and only if the class has no neighbor.
pub const ALL_VOTES: usize = 1;
/// The square root of the leave-one-out ridge prediction of the class's indicator.
pub const RIDGE_PREDICTION: usize = 2;
/// The mean of 1 − distance / radius over the class's three nearest rows within the neighborhood.
pub const CLOSENESS: usize = 3;
/// The number of predictors. Each is from 0 to 1, and none depends on the row's own label.
pub const PREDICTOR_COUNT: usize = 4;

/// One value for each candidate of an [`Example`], followed at index `len` by one for all remaining
/// classes together.
pub type CandidateValues = [f64; MAX_CANDIDATES + 1];

/// The classes that a row may belong to: its label, and then the others by decreasing votes.
///
/// Classes are identified by their rank, which is independent of their names.
#[derive(Clone, Copy, Default)]
pub struct Example {
    pub classes: [u32; MAX_CANDIDATES],
    pub predictors: [[f32; PREDICTOR_COUNT]; MAX_CANDIDATES],
    pub len: u32,
    /// The linear distance to the farthest neighbor that votes.
    pub radius: f64,
}

impl Example {
    pub fn label(&self) -> u32 {
        self.classes[0]
    }

    pub fn candidates(&self) -> &[u32] {
        &self.classes[..self.len as usize]
    }

    /// Returns the index of the candidate with the largest of `values`, from `first_index` on. The
    /// earlier candidate wins a tie within rounding error.
    pub fn argmax(&self, values: &CandidateValues, first_index: usize) -> usize {
        let keep_larger = |best: usize, i: usize| match values[i] > values[best] * (1.0 + 1e-9) {
            true => i,
            false => best,
        };
        (first_index..self.len as usize).fold(first_index, keep_larger)
    }
}

/// Returns `values` divided by their sum, and that sum.
#[inline]
pub fn normalize_values(values: CandidateValues) -> (CandidateValues, f64) {
    let sum: f64 = values.iter().sum();
    let scale = sum.recip();
    (values.map(|value| value * scale), sum)
}
