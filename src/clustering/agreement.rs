//! External validation indices of two labelings: the adjusted Rand index (ARI), normalized mutual
//! information (NMI) and adjusted mutual information (AMI).
//!
//! Each sums a function of the size over the marginals and cells of the contingency table. It
//! therefore needs only a histogram of the sizes, and there are few distinct sizes.

use serde::Deserialize;

use crate::data::{MISSING, NOISE};
use crate::error::{Result, validate_option};
use crate::runtime::{self, limits, parallel, sort, vectorized};

/// The number of rows that one task counts into its own dense table.
const ROWS_PER_TABLE: usize = 1 << 20;

/// The number of label codes that are read at a time.
const CHUNK_SIZE: usize = 1024;

/// A function `(side, first_row, output)` that writes consecutive codes of the ground truth (side
/// 0) or the labels (side 1) to `output`.
type ReadLabels<'a> = &'a (dyn Fn(usize, usize, &mut [u32]) + Sync);

/// The probability, relative to that of the mode, below which a term cannot change the sum.
const NEGLIGIBLE_PROBABILITY: f64 = 1e-20;

/// The treatment of the noise rows of the second labeling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoiseAs {
    /// The noise rows form one additional class.
    #[default]
    Class,
    /// Each noise row is a singleton cluster.
    Singletons,
    /// The noise rows are excluded.
    Dropped,
}

/// The contingency table of two labelings, stored as histograms of its marginal and cell sizes.
#[derive(Debug, Clone)]
pub struct ContingencyTable {
    row_count: u64,
    truth: SizeHistogram,
    labels: SizeHistogram,
    cells: SizeHistogram,
}

impl ContingencyTable {
    /// Counts the rows that are [`MISSING`] in neither `truth` nor `labels`, or returns `None` if
    /// there are none. [`NOISE`] in `truth` is an ordinary class.
    ///
    /// # Errors
    ///
    /// Fails if the labelings differ in length, or the call is interrupted.
    pub fn new(truth: &[u32], labels: &[u32], noise_as: NoiseAs) -> Result<Option<Self>> {
        validate_option(
            truth.len() == labels.len(),
            "labels",
            "as long as the truth",
            labels.len(),
        )?;
        let sides = [truth, labels];
        let find_max_code =
            |codes: &[u32]| codes.iter().filter(|&&code| code < NOISE).max().copied();
        let class_counts =
            sides.map(|codes| find_max_code(codes).map_or_default(|code| code as usize + 1));
        let read_labels = |side: usize, first_row: usize, output: &mut [u32]| {
            output.copy_from_slice(&sides[side][first_row..][..output.len()]);
        };
        Self::from_reader(truth.len(), class_counts, &read_labels, noise_as)
    }

    /// Like [`Self::new`], but streams `row_count` codes per side from `read_labels`. Each side's
    /// class codes must be less than its entry of `class_counts`.
    pub(crate) fn from_reader(
        row_count: usize,
        class_counts: [usize; 2],
        read_labels: ReadLabels,
        noise_as: NoiseAs,
    ) -> Result<Option<Self>> {
        limits::ROWS.check_count(row_count as u128)?;
        runtime::run(|| {
            let mut cells = count_cells(row_count, class_counts, read_labels)?;
            let is_special_noise =
                |cell: &Cell| cell.codes[1] == NOISE && noise_as != NoiseAs::Class;
            cells.retain(|cell| {
                !(cell.codes.contains(&MISSING)
                    || is_special_noise(cell) && noise_as == NoiseAs::Dropped)
            });
            let row_count = Cell::sum_sizes(&cells);
            let truth = SizeHistogram::new(compute_marginal(&mut cells, 0), 0);
            cells.retain(|cell| !is_special_noise(cell));
            let singleton_count = row_count - Cell::sum_sizes(&cells);
            Ok((row_count > 0).then(|| Self {
                row_count,
                truth,
                labels: SizeHistogram::new(compute_marginal(&mut cells, 1), singleton_count),
                cells: SizeHistogram::new(
                    cells.iter().map(|cell| cell.size.into()).collect(),
                    singleton_count,
                ),
            }))
        })
    }

    /// Returns the adjusted Rand index (Hubert and Arabie, 1985).
    pub fn compute_ari(&self) -> f64 {
        if self.is_perfect() {
            return 1.0;
        }
        let [truth_pairs, label_pairs, shared_pairs] =
            [&self.truth, &self.labels, &self.cells].map(SizeHistogram::count_pairs);
        let all_pairs = count_pairs(self.row_count);
        let chance_product = truth_pairs * label_pairs;
        (2 * (shared_pairs * all_pairs - chance_product)) as f64
            / ((truth_pairs + label_pairs) * all_pairs - 2 * chance_product) as f64
    }

    /// Returns the mutual information divided by the arithmetic mean of the two entropies.
    pub fn compute_nmi(&self) -> f64 {
        self.get_degenerate_score().unwrap_or_else(|| {
            let compute_entropy = |sizes: &SizeHistogram| {
                sizes.sum(|size| size * (self.row_count as f64 / size).ln())
            };
            let entropy_sum = compute_entropy(&self.truth) + compute_entropy(&self.labels);
            (2.0 * (entropy_sum - compute_entropy(&self.cells)) / entropy_sum).max(0.0)
        })
    }

    /// Returns the normalized mutual information, adjusted for chance (Vinh, Epps and Bailey,
    /// 2010).
    ///
    /// # Errors
    ///
    /// Fails if the call is interrupted.
    pub fn compute_ami(&self) -> Result<f64> {
        if let Some(value) = self.get_degenerate_score() {
            return Ok(value);
        }
        let sum_expected_terms = |&(size, count): &(u64, u64)| {
            count as f64
                * self.labels.sum(|other_size| {
                    compute_expected_information(size as f64, other_size, self.row_count as f64)
                })
        };
        let expected: f64 =
            runtime::run(|| Ok(parallel::map(&self.truth.0, sum_expected_terms)))?.iter().sum();
        let maximum = f64::midpoint(
            self.truth.sum(compute_information),
            self.labels.sum(compute_information),
        );
        Ok((self.cells.sum(compute_information) - expected) / (maximum - expected))
    }

    fn is_perfect(&self) -> bool {
        self.cells == self.truth && self.cells == self.labels
    }

    /// Returns the exact NMI and AMI if the labelings are equivalent or either has a single class,
    /// where the formulas would give a rounding error or 0 / 0.
    fn get_degenerate_score(&self) -> Option<f64> {
        let is_single_class = |sizes: &SizeHistogram| sizes.0 == [(self.row_count, 1)];
        (self.is_perfect() || is_single_class(&self.truth) || is_single_class(&self.labels))
            .then(|| f64::from(self.is_perfect()))
    }
}

/// A cell of the contingency table: the number of rows with one pair of codes.
struct Cell {
    codes: [u32; 2],
    size: u32,
}

impl Cell {
    fn sum_sizes(cells: &[Self]) -> u64 {
        cells.iter().map(|cell| u64::from(cell.size)).sum()
    }
}

/// Returns the class sizes of one `side`, and sorts `cells` by its codes.
fn compute_marginal(cells: &mut [Cell], side: usize) -> Vec<u64> {
    sort::by_key(cells, |cell| cell.codes[side]);
    cells.chunk_by(|a, b| a.codes[side] == b.codes[side]).map(Cell::sum_sizes).collect()
}

/// Returns the nonempty cells. They are counted in a dense table if it is small, and otherwise by
/// sorting.
fn count_cells(
    row_count: usize,
    class_counts: [usize; 2],
    read_labels: ReadLabels,
) -> Result<Vec<Cell>> {
    // Adding 2 wraps the noise and missing codes around to 0 and 1, which avoids a branch.
    let [table_height, table_width] = class_counts.map(|count| count as u64 + 2);
    let build_cell = |cell_index: u64, size: u32| Cell {
        codes: [cell_index / table_width, cell_index % table_width]
            .map(|shifted| (shifted as u32).wrapping_sub(2)),
        size,
    };
    let write_cell_indices = |first_row: usize, cell_indices: &mut [u64]| {
        let mut codes = [[0; CHUNK_SIZE]; 2];
        (0..2)
            .for_each(|side| read_labels(side, first_row, &mut codes[side][..cell_indices.len()]));
        vectorized!(_ => {
            for (i, cell_index) in cell_indices.iter_mut().enumerate().take(CHUNK_SIZE) {
                let [class, cluster] = [0, 1].map(|side| u64::from(codes[side][i].wrapping_add(2)));
                *cell_index = class * table_width + cluster;
            }
        });
    };
    if table_height.saturating_mul(table_width) > row_count.min(ROWS_PER_TABLE) as u64 {
        runtime::check_allocation(row_count * 40)?;
        let mut cell_indices = vec![0; row_count];
        let chunks = cell_indices.chunks_mut(CHUNK_SIZE).enumerate();
        parallel::for_each(chunks, |(chunk_index, cell_indices)| {
            write_cell_indices(chunk_index * CHUNK_SIZE, cell_indices)
        });
        sort::by_key(&mut cell_indices, |&cell_index| cell_index);
        return Ok(cell_indices
            .chunk_by(u64::eq)
            .map(|group| build_cell(group[0], group.len() as u32))
            .collect());
    }
    let tables = parallel::map((0..row_count).step_by(ROWS_PER_TABLE), |start_row| {
        let mut sizes = vec![0_u32; (table_height * table_width) as usize];
        let mut cell_indices = [0; CHUNK_SIZE];
        for first_row in (start_row..row_count.min(start_row + ROWS_PER_TABLE)).step_by(CHUNK_SIZE)
        {
            let cell_indices = &mut cell_indices[..CHUNK_SIZE.min(row_count - first_row)];
            write_cell_indices(first_row, cell_indices);
            cell_indices.iter().for_each(|&cell_index| sizes[cell_index as usize] += 1);
        }
        sizes
    });
    let merge_cell = |cell_index| {
        build_cell(cell_index, tables.iter().map(|sizes| sizes[cell_index as usize]).sum())
    };
    Ok((0..table_height * table_width).map(merge_cell).filter(|cell| cell.size > 0).collect())
}

/// Pairs of a size and its number of occurrences, sorted by size.
#[derive(Debug, Clone, PartialEq)]
struct SizeHistogram(Vec<(u64, u64)>);

impl SizeHistogram {
    fn new(mut sizes: Vec<u64>, extra_singleton_count: u64) -> Self {
        let singleton_count =
            extra_singleton_count + sizes.iter().filter(|&&size| size == 1).count() as u64;
        sizes.retain(|&size| size > 1);
        sizes.sort_unstable();
        let larger_sizes = sizes.chunk_by(u64::eq).map(|group| (group[0], group.len() as u64));
        let singletons = (singleton_count > 0).then_some((1, singleton_count));
        Self(singletons.into_iter().chain(larger_sizes).collect())
    }

    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.0.iter().map(|&(size, count)| count as f64 * term(size as f64)).sum()
    }

    fn count_pairs(&self) -> i128 {
        self.0.iter().map(|&(size, count)| i128::from(count) * count_pairs(size)).sum()
    }
}

fn count_pairs(size: u64) -> i128 {
    limits::count_pairs(size as usize) as i128
}

fn compute_information(size: f64) -> f64 {
    if size > 1.0 { size * size.ln() } else { 0.0 }
}

/// Returns the expected [`compute_information`] of the overlap of random subsets of sizes `a` and
/// `b` among `row_count` rows. The hypergeometric probabilities follow by recurrence outward from
/// the mode, so no factorial is needed.
fn compute_expected_information(a: f64, b: f64, row_count: f64) -> f64 {
    let compute_pmf_ratio = |n: f64| [(a - n) * (b - n), (n + 1.0) * (row_count - a - b + n + 1.0)];
    let mode = ((a + 1.0) * (b + 1.0) / (row_count + 2.0)).floor();
    let (mut sum, mut total_weight) = (compute_information(mode), 1.0);
    for step in [1.0, -1.0] {
        let (mut overlap, mut weight) = (mode, 1.0);
        while weight > NEGLIGIBLE_PROBABILITY {
            let [numerator, denominator] = compute_pmf_ratio(f64::min(overlap, overlap + step));
            weight *= if step > 0.0 { numerator / denominator } else { denominator / numerator };
            overlap += step;
            sum += weight * compute_information(overlap);
            total_weight += weight;
        }
    }
    sum / total_weight
}

/// Returns the ARI of two labelings of the same rows, with noise as one more class in each.
pub(super) fn compute_ari(a: &[u32], b: &[u32]) -> f64 {
    let table =
        ContingencyTable::new(a, b, NoiseAs::Class).expect("the labelings have equal lengths");
    table.map_or(1.0, |table| table.compute_ari())
}
