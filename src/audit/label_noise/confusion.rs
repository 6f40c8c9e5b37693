//! Sparse confusion matrices: the probability of each label, given the true class.

use std::collections::BTreeMap;

use super::example::{CandidateValues, Example, MAX_CANDIDATES};

/// The sample that the models are fitted to, and the sparsity pattern of its confusion matrices.
pub struct Sample {
    pub examples: Vec<Example>,
    /// Each class's fraction of all rows, including those outside the sample.
    pub class_fractions: Vec<f64>,
    /// The cell index of each pair of a candidate class and a label that occurs in `examples`.
    cells: BTreeMap<(u32, u32), u32>,
    /// The cell index of each candidate of each example.
    example_cells: Vec<[u32; MAX_CANDIDATES]>,
}

impl Sample {
    pub fn new(examples: Vec<Example>, class_fractions: Vec<f64>) -> Self {
        let mut cells = BTreeMap::new();
        let insert_cells = |example: &Example| {
            let mut cell_indices = [0; MAX_CANDIDATES];
            for (cell_index, &class) in cell_indices.iter_mut().zip(example.candidates()) {
                let next_index = cells.len() as u32;
                *cell_index = *cells.entry((class, example.label())).or_insert(next_index);
            }
            cell_indices
        };
        let example_cells = examples.iter().map(insert_cells).collect();
        Self { examples, class_fractions, cells, example_cells }
    }

    pub fn class_count(&self) -> usize {
        self.class_fractions.len()
    }

    /// Counts each example under its candidates, with the weights `get_weights(example_index)`.
    pub fn count_confusions(
        &self,
        get_weights: impl Fn(usize) -> CandidateValues,
    ) -> ConfusionCounts {
        let mut counts = ConfusionCounts {
            by_cell: vec![0.0; self.cells.len()],
            by_class: vec![0.0; self.class_count()],
            errors_by_label: vec![0.0; self.class_count()],
        };
        for (i, (example, cell_indices)) in
            self.examples.iter().zip(&self.example_cells).enumerate()
        {
            let weights = get_weights(i);
            for ((&class, &cell_index), weight) in
                example.candidates().iter().zip(cell_indices).zip(weights)
            {
                counts.by_cell[cell_index as usize] += weight;
                counts.by_class[class as usize] += weight;
            }
            counts.errors_by_label[example.label() as usize] += weights[1..].iter().sum::<f64>();
        }
        counts
    }
}

/// Weighted numbers of examples.
pub struct ConfusionCounts {
    by_cell: Vec<f64>,
    /// The total of each true class.
    pub by_class: Vec<f64>,
    /// For each label, the total of the other true classes.
    pub errors_by_label: Vec<f64>,
}

/// A Dirichlet prior on each row of a confusion matrix. Its mean is `1 − error_rate` on the
/// diagonal, and `class_factors[class] × label_rates[label]` elsewhere.
pub struct ConfusionPrior {
    pub pseudocount: f64,
    pub error_rate: f64,
    pub class_factors: Vec<f64>,
    pub label_rates: Vec<f64>,
}

/// The posterior mean of a confusion matrix.
pub struct ConfusionMatrix<'s> {
    pub sample: &'s Sample,
    pub counts: ConfusionCounts,
    pub prior: ConfusionPrior,
}

impl ConfusionMatrix<'_> {
    /// Returns the probability that a row of `class` has `label`.
    pub fn get_rate(&self, class: u32, label: u32) -> f64 {
        let cell_index = self.sample.cells.get(&(class, label));
        let count = cell_index.map_or(0.0, |&cell_index| self.counts.by_cell[cell_index as usize]);
        self.smooth_count(count, class, label)
    }

    /// Returns the probability of the label of `example`, given each candidate.
    pub fn get_likelihoods(&self, example: &Example) -> CandidateValues {
        self.collect_likelihoods(example, |i| self.get_rate(example.classes[i], example.label()))
    }

    /// Returns [`Self::get_likelihoods`] for each example of the sample, without any lookup.
    pub fn list_sample_likelihoods(&self) -> Vec<CandidateValues> {
        let mut rates = vec![0.0; self.counts.by_cell.len()];
        for (&(class, label), &cell_index) in &self.sample.cells {
            let count = self.counts.by_cell[cell_index as usize];
            rates[cell_index as usize] = self.smooth_count(count, class, label);
        }
        (self.sample.examples.iter().zip(&self.sample.example_cells))
            .map(|(example, cells)| self.collect_likelihoods(example, |i| rates[cells[i] as usize]))
            .collect()
    }

    /// Returns, for each label, the other class whose rows most often have it, or else the largest.
    pub fn list_main_sources(&self) -> Vec<u32> {
        let mut sources =
            Vec::from_fn(self.sample.class_count(), |label| (u32::from(label == 0), 0.5));
        for (&(class, label), &cell_index) in &self.sample.cells {
            // Single precision keeps rounding errors from deciding a tie.
            let count = self.counts.by_cell[cell_index as usize] as f32;
            if class != label && count > sources[label as usize].1 {
                sources[label as usize] = (class, count);
            }
        }
        sources.into_iter().map(|(class, _)| class).collect()
    }

    #[inline]
    fn collect_likelihoods(
        &self,
        example: &Example,
        get_rate: impl Fn(usize) -> f64,
    ) -> CandidateValues {
        let candidate_count = example.candidates().len();
        let mut likelihoods = CandidateValues::default();
        (0..candidate_count).for_each(|i| likelihoods[i] = get_rate(i));
        likelihoods[candidate_count] = self.prior.label_rates[example.label() as usize];
        likelihoods
    }

    fn smooth_count(&self, count: f64, class: u32, label: u32) -> f64 {
        let ConfusionPrior { pseudocount, error_rate, class_factors, label_rates } = &self.prior;
        let prior_rate = match class == label {
            true => 1.0 - error_rate,
            false => class_factors[class as usize] * label_rates[label as usize],
        };
        (count + pseudocount * prior_rate) / (self.counts.by_class[class as usize] + pseudocount)
    }
}
