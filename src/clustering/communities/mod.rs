//! Clusters that touch, in more dimensions than density valleys can be measured in.
//!
//! Leiden at several resolutions and k-means at several counts propose partitions of a sample. Each
//! is scored, and the consensus is the one with the highest score-weighted mean ARI against all of
//! them. That is more stable than the highest score.

mod kmeans;
mod leiden;
mod matrix;
mod mds;
mod reference;
mod sample_graph;
mod structure_test;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use self::leiden::find_communities;
use self::matrix::PackedMatrix;
pub(super) use self::sample_graph::NEIGHBOR_COUNT;
use self::sample_graph::SampleGraph;
pub(super) use self::structure_test::has_structure;
use super::agreement::compute_ari;
use super::components::Components;
use super::parameters::PARAMETERS;
use crate::context::PointSet;
use crate::error::Result;
use crate::runtime::parallel;

/// The largest sample that is partitioned, and the most clusters that can be requested of it.
pub(super) const MAX_SAMPLE_SIZE: usize = 10_000;
pub(super) const MAX_CLUSTER_COUNT: usize = 256;

const LANDMARK_COUNT: usize = 256;
const RESOLUTIONS: [f64; 9] = [8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625, 0.03125];
const KMEANS_COUNTS: [usize; 10] = [20, 16, 13, 10, 8, 6, 5, 4, 3, 2];
/// The number of runs of k-means at a requested count.
const KMEANS_RUN_COUNT: usize = 3;

/// Partitions are scored on coordinates that are denoised by graph diffusion. Noise grows with the
/// dimension, so there is one step for this many coordinates.
const COORDINATES_PER_DIFFUSION_STEP: usize = 8;

/// A partition of the sample, with its score.
type Candidate = (Components, f64);

/// The proposed partitions of a sample.
pub(super) struct Ensemble {
    sample: SampleGraph,
    diffused_coordinates: PackedMatrix,
    /// The number of input rows that each node represents.
    weights: Vec<u32>,
    min_weight: usize,
    /// Leiden's partitions, followed by those of k-means.
    proposals: Vec<Components>,
}

impl Ensemble {
    /// Partitions the rows of `point_set`, of which there are at least two, all distinct. `weights`
    /// are in rank order, and each cluster must have a total of `min_weight`.
    pub fn new(point_set: &PointSet, weights: Vec<u32>, min_weight: usize) -> Result<Self> {
        let sample = SampleGraph::new(point_set, LANDMARK_COUNT)?;
        let one_group = vec![0; weights.len()];
        let build_proposal = |i: usize| {
            let clusters = match RESOLUTIONS.get(i) {
                Some(&resolution) => find_communities(&sample.graph, resolution),
                None => sample.run_smoothed_kmeans(KMEANS_COUNTS[i - RESOLUTIONS.len()], i),
            };
            sample.merge_clusters(&clusters, &one_group, usize::MAX, (&weights, min_weight))
        };
        let step_count = sample.coordinates.matrix.column_count / COORDINATES_PER_DIFFUSION_STEP;
        let (proposals, diffused_coordinates) = parallel::join(
            || parallel::map(0..RESOLUTIONS.len() + KMEANS_COUNTS.len(), build_proposal),
            || {
                PackedMatrix::new(
                    sample.coordinates.matrix.clone().diffuse_rows(&sample.graph, step_count),
                )
            },
        );
        Ok(Self { sample, diffused_coordinates, weights, min_weight, proposals })
    }

    /// Returns the consensus of the proposals, after `restrict_partition` is applied to each.
    pub fn select_partition(
        &self,
        restrict_partition: &(dyn Fn(&Components) -> Components + Sync),
    ) -> Components {
        let candidates = self.score_partitions(parallel::map(&self.proposals, restrict_partition));
        find_consensus(&candidates, &candidates).expect("there are candidates")
    }

    /// Returns the consensus among partitions that refine `groups` and whose number of clusters is
    /// in `counts`, or `None` if there is none. They have at most `target_count` clusters.
    pub fn select_bounded_partition(
        &self,
        groups: &[u32],
        counts: &RangeInclusive<usize>,
        target_count: usize,
    ) -> Option<Components> {
        let sample = &self.sample;
        let build_partition = |i: usize| {
            let clusters = match i.checked_sub(RESOLUTIONS.len()) {
                None => self.proposals[i].clone(),
                Some(seed) if seed < KMEANS_RUN_COUNT => {
                    sample.run_smoothed_kmeans(target_count, seed)
                }
                // This one has clusters to spare, since smoothing and the minimum size remove some.
                Some(seed) => kmeans::run_kmeans(&sample.coordinates, 2 * target_count, seed),
            };
            let parts = Components::from_pairs(groups, &clusters.labels);
            sample.merge_clusters(&parts, groups, target_count, (&self.weights, self.min_weight))
        };
        let mut partitions =
            parallel::map(0..=RESOLUTIONS.len() + KMEANS_RUN_COUNT, build_partition);
        partitions.retain(|clusters| counts.contains(&clusters.count()));
        let eligible_count = partitions.len();
        partitions.extend_from_slice(&self.proposals);
        let voters = self.score_partitions(partitions);
        find_consensus(&voters[..eligible_count], &voters)
    }

    fn score_partitions(&self, partitions: Vec<Components>) -> Vec<Candidate> {
        parallel::map(partitions, |clusters| {
            let score = self.sample.score_partition(&clusters, &self.diffused_coordinates);
            (clusters, score)
        })
    }
}

/// Returns the first of `candidates` with the highest weighted sum of ARIs against `voters`.
fn find_consensus(candidates: &[Candidate], voters: &[Candidate]) -> Option<Components> {
    let totals = parallel::map(candidates, |(clusters, _)| {
        let votes = voters.iter().map(|(other, score)| {
            score.powi(PARAMETERS.score_exponent) * compute_ari(&clusters.labels, &other.labels)
        });
        votes.sum::<f64>()
    });
    let best = (0..totals.len()).rev().max_by(|&a, &b| totals[a].total_cmp(&totals[b]))?;
    Some(candidates[best].0.clone())
}
