//! k-NN voting: the class distribution of each row's k nearest neighbors. Rows that are tied at the
//! k-th distance share the remaining votes equally.

use super::cache_key::CacheKey;
use super::label_counts::{
    ClassCount, PointLabelCounts, count_class_rows, get_label_counts, merge_counts,
};
use super::scoring_context::ScoringContext;
use crate::data::{LANES, LaneArray};
use crate::error::Result;
use crate::neighbors::{Neighbor, UniquePoints};
use crate::runtime::{self, parallel};

/// The `k` nearest other rows of one row. Duplicate rows of the same class have the same votes.
#[derive(Clone, Copy)]
pub(crate) struct NeighborVotes<'a> {
    k: usize,
    label_counts: &'a PointLabelCounts,
    /// The index of the row's unique point.
    pub point_index: usize,
    pub own_class: u32,
    /// The other unique points that are nearer than `radius`, nearest first. Each of their rows has
    /// a full vote.
    nearer: &'a [Neighbor],
    /// The class counts of the other unique points at the `k`-th distance, which is `radius`.
    tied: &'a [ClassCount],
    radius: f64,
    totals: VoteCounts,
}

/// The numbers of voting rows that are nearer than the k-th distance, and tied at it.
#[derive(Clone, Copy, Default)]
struct VoteCounts {
    nearer: usize,
    tied: usize,
}

/// The votes of one class in a [`NeighborVotes`].
pub(crate) struct ClassVote {
    pub class: u32,
    pub fraction: f64,
    /// The reduced distance to the nearest row of the class.
    pub nearest_distance: f64,
}

impl VoteCounts {
    /// Adds `row_count` rows at `distance`, where `radius` is the k-th distance.
    #[inline]
    fn add_rows(&mut self, row_count: usize, distance: f64, radius: f64) {
        let nearer_count = if distance < radius { row_count } else { 0 };
        self.nearer += nearer_count;
        self.tied += row_count - nearer_count;
    }
}

impl NeighborVotes<'_> {
    /// Returns the fraction of the `k` votes that the given rows hold. It is one division of
    /// integers, so equal fractions are bit-identical.
    #[inline]
    fn compute_fraction(&self, VoteCounts { nearer, tied }: VoteCounts) -> f64 {
        let numerator = nearer * self.totals.tied + tied * (self.k - self.totals.nearer);
        // Signed integers convert to `f64` in one instruction.
        numerator as i64 as f64 / (self.k * self.totals.tied) as i64 as f64
    }

    /// Returns the fraction of the votes that go to classes other than `own_class`.
    #[inline(always)]
    pub fn compute_other_class_fraction(&self) -> f64 {
        let count_same_class = |neighbor: &Neighbor| {
            self.label_counts.count_class_rows(neighbor.point_index as usize, self.own_class)
        };
        let mut same_class = VoteCounts {
            nearer: self.nearer.iter().map(count_same_class).sum(),
            tied: count_class_rows(self.tied, self.own_class),
        };
        same_class.add_rows(
            self.label_counts.count_class_rows(self.point_index, self.own_class) - 1,
            0.0,
            self.radius,
        );
        self.compute_fraction(VoteCounts {
            nearer: self.totals.nearer - same_class.nearer,
            tied: self.totals.tied - same_class.tied,
        })
    }

    /// Returns the number of rows that have these votes.
    pub fn multiplicity(&self) -> usize {
        self.label_counts.count_class_rows(self.point_index, self.own_class)
    }

    /// Returns the class counts of the voting rows with their reduced distances, nearest first.
    /// Ties at the `k`-th distance can make the total exceed `k`.
    pub fn list_voters(&self) -> Vec<(ClassCount, f64)> {
        let exclude_own_row = |count: &ClassCount| ClassCount {
            row_count: count.row_count - u32::from(count.class == self.own_class),
            ..*count
        };
        let mut voters = Vec::with_capacity(self.nearer.len() + self.tied.len());
        let duplicates = self
            .label_counts
            .get_counts(self.point_index)
            .iter()
            .map(|count| (exclude_own_row(count), 0.0));
        voters.extend(duplicates.filter(|(count, _)| count.row_count > 0));
        for neighbor in self.nearer {
            let counts = self.label_counts.get_counts(neighbor.point_index as usize);
            voters.extend(counts.iter().map(|&count| (count, neighbor.weight)));
        }
        voters.extend(self.tied.iter().map(|&count| (count, self.radius)));
        voters
    }

    /// Returns the votes of each class, sorted by class code.
    pub fn count_by_class(&self) -> Vec<ClassVote> {
        let mut voters = self.list_voters();
        voters.sort_by_key(|(count, _)| count.class);
        let tally_class = |class_voters: &[(ClassCount, f64)]| {
            let mut vote_counts = VoteCounts::default();
            let (first, nearest_distance) = class_voters[0];
            for &(count, distance) in class_voters {
                vote_counts.add_rows(count.row_count as usize, distance, self.radius);
            }
            ClassVote {
                class: first.class,
                fraction: self.compute_fraction(vote_counts),
                nearest_distance,
            }
        };
        voters.chunk_by(|(a, _), (b, _)| a.class == b.class).map(tally_class).collect()
    }
}

/// The result of summarizing one unique point's neighbor list.
enum PointSummary<T> {
    /// The summary for a point whose rows all have the same class.
    SingleClass(T),
    /// One summary per class of the point's rows.
    ByClass(Box<[T]>),
    /// The tie at the k-th distance may extend past the end of the list.
    UnresolvedTie(Box<UnresolvedTie>),
}

struct UnresolvedTie {
    nearer: Vec<Neighbor>,
    radius: f64,
}

struct VoteCounter<'a, F> {
    k: usize,
    unique_points: &'a UniquePoints<'a>,
    label_counts: &'a PointLabelCounts,
    summarize: F,
}

/// Returns the result of `summarize` on the votes of each row, in the order of
/// [`UniquePoints::rows`]. Requires at least two rows, and caps `k` at the number of other rows.
/// Reads [`CacheKey::Knn`].
pub(crate) fn map_votes<T: Clone + Send + Sync>(
    context: &ScoringContext,
    k: usize,
    summarize: impl Fn(&NeighborVotes) -> T + Sync,
) -> Result<Vec<T>> {
    let unique_points = context.point_set.get_unique_points()?;
    let label_counts = get_label_counts(context)?;
    let k = k.min(context.point_set.len() - 1);
    let counter =
        VoteCounter { k, unique_points: &unique_points, label_counts: &label_counts, summarize };
    let list_length = CacheKey::Knn(k).list_length(&unique_points.tree);
    let mut point_summaries =
        context.point_set.map_neighbors(list_length, |point_index, neighbors| {
            counter.summarize_list(point_index, neighbors)
        })?;
    let tasks = point_summaries.chunks_mut(8 * LANES).enumerate();
    parallel::for_each(tasks, |(task_index, chunk)| {
        for (block, block_summaries) in (8 * task_index..).zip(chunk.chunks_mut(LANES)) {
            counter.resolve_ties(block, block_summaries);
        }
    });

    if !unique_points.has_duplicates() {
        // The collection reuses the allocation of `point_summaries`.
        let unwrap_summary = |point_summary| match point_summary {
            PointSummary::SingleClass(summary) => summary,
            _ => unreachable!("every point has one row, and every tie is resolved"),
        };
        return Ok(point_summaries.into_iter().map(unwrap_summary).collect());
    }
    let mut summaries = Vec::with_capacity(unique_points.rows().len());
    for (point_index, point_summary) in point_summaries.into_iter().enumerate() {
        match point_summary {
            PointSummary::SingleClass(summary) => {
                summaries.resize(unique_points.row_range(point_index).end, summary)
            }
            PointSummary::ByClass(class_summaries) => {
                let rows = &unique_points.rows()[unique_points.row_range(point_index)];
                let counts = label_counts.get_counts(point_index);
                summaries.extend(rows.iter().map(|&row| {
                    let class = context.data.labels[row as usize];
                    class_summaries[counts.partition_point(|count| count.class < class)].clone()
                }));
            }
            PointSummary::UnresolvedTie(_) => unreachable!("every tie is resolved"),
        }
    }
    Ok(summaries)
}

impl<T, F: Fn(&NeighborVotes) -> T> VoteCounter<'_, F> {
    #[inline]
    fn summarize_list(&self, point_index: usize, neighbors: &[Neighbor]) -> PointSummary<T> {
        let radius = self.unique_points.find_kth_distance(point_index, neighbors, self.k);
        let (nearer, remaining) = neighbors
            .split_at(neighbors.iter().take_while(|neighbor| neighbor.weight < radius).count());
        let tied =
            &remaining[..remaining.iter().take_while(|neighbor| neighbor.weight == radius).count()];
        match tied {
            _ if tied.len() == remaining.len()
                && neighbors.len() < self.unique_points.len() - 1 =>
            {
                PointSummary::UnresolvedTie(Box::new(UnresolvedTie {
                    nearer: nearer.to_vec(),
                    radius,
                }))
            }
            [only] => self.summarize_votes(
                point_index,
                nearer,
                self.label_counts.get_counts(only.point_index as usize),
                radius,
            ),
            _ => {
                let counts = tied.iter().flat_map(|neighbor| {
                    self.label_counts.get_counts(neighbor.point_index as usize)
                });
                let mut counts = counts.copied().collect();
                merge_counts(&mut counts);
                self.summarize_votes(point_index, nearer, &counts, radius)
            }
        }
    }

    #[inline(always)]
    fn summarize_votes(
        &self,
        point_index: usize,
        nearer: &[Neighbor],
        tied: &[ClassCount],
        radius: f64,
    ) -> PointSummary<T> {
        let mut totals = VoteCounts {
            nearer: nearer
                .iter()
                .map(|neighbor| self.unique_points.multiplicity(neighbor.point_index as usize))
                .sum(),
            tied: tied.iter().map(|count| count.row_count as usize).sum(),
        };
        totals.add_rows(self.unique_points.multiplicity(point_index) - 1, 0.0, radius);
        let (k, label_counts) = (self.k, self.label_counts);
        let build_votes = |own_class: u32| NeighborVotes {
            k,
            label_counts,
            point_index,
            own_class,
            nearer,
            tied,
            radius,
            totals,
        };
        match label_counts.get_counts(point_index) {
            [only] => PointSummary::SingleClass((self.summarize)(&build_votes(only.class))),
            counts => PointSummary::ByClass(
                counts.iter().map(|count| (self.summarize)(&build_votes(count.class))).collect(),
            ),
        }
    }

    /// Resolves the [`UnresolvedTie`]s among the `point_summaries` of `block` by a radius query.
    fn resolve_ties(&self, block: usize, point_summaries: &mut [PointSummary<T>]) {
        let (mut mask, mut radii) = (0, LaneArray::splat(0.0));
        for (lane, point_summary) in point_summaries.iter().enumerate() {
            if let PointSummary::UnresolvedTie(tie) = point_summary {
                mask |= 1 << lane;
                radii[lane] = tie.radius.next_up();
            }
        }
        if mask == 0 {
            return;
        }
        let mut lane_counts: Vec<Vec<ClassCount>> = vec![Vec::new(); LANES];
        self.unique_points.tree.query_radius(block, mask, &radii, |lane, matches| {
            let counts = &mut lane_counts[lane];
            matches.for_each(|point_index| {
                // Merging a full list bounds its length by a small multiple of the class count.
                if counts.len() >= counts.capacity().max(256) {
                    merge_counts(counts);
                    counts.reserve(counts.len());
                }
                counts.extend(self.label_counts.get_counts(point_index));
            });
        });
        for (lane, (point_summary, mut tied)) in
            point_summaries.iter_mut().zip(lane_counts).enumerate()
        {
            let PointSummary::UnresolvedTie(tie) = point_summary else { continue };
            runtime::check_cancelled();
            merge_counts(&mut tied);
            let point_index = block * LANES + lane;
            let nearer = tie
                .nearer
                .iter()
                .map(|neighbor| neighbor.point_index as usize)
                .chain([point_index]);
            for count in nearer.flat_map(|point_index| self.label_counts.get_counts(point_index)) {
                let i = tied.partition_point(|other| other.class < count.class);
                tied[i].row_count -= count.row_count;
            }
            tied.retain(|count| count.row_count > 0);
            *point_summary = self.summarize_votes(point_index, &tie.nearer, &tied, tie.radius);
        }
    }
}
