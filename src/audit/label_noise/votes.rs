//! The predictors that come from a row's nearest neighbors.

use std::cmp::Reverse;

use super::example::{ALL_VOTES, CLOSENESS, Example, MAX_CANDIDATES, NEAR_VOTES, PREDICTOR_COUNT};
use crate::context::{NeighborVotes, ScoringContext};
use crate::data::LabelEncoder;
use crate::distance::FittedMetric;
use crate::math::safe_divide;

/// The number of a class's nearest rows that determine its closeness.
const CLOSENESS_ROW_COUNT: usize = 3;

/// Converts the votes of a row's neighbors to an [`Example`].
pub struct VoteEncoder<'e> {
    fitted_metric: &'e FittedMetric,
    label_encoder: &'e LabelEncoder,
    class_ranks: &'e [u32],
    /// The number of neighbors.
    pub k: usize,
    /// The weights of the nearest quarter of the neighbors, and of all.
    rank_weights: [RankWeights; 2],
}

/// The sums of one class over a row's neighbors.
#[derive(Default)]
struct ClassTally {
    code: u32,
    /// The fraction of the votes under each of the [`RankWeights`].
    vote_fractions: [f64; 2],
    closeness: f64,
    row_count: usize,
}

impl<'e> VoteEncoder<'e> {
    /// Creates an encoder for `k` neighbors, or for all other rows if there are fewer.
    pub fn new(context: &'e ScoringContext, class_ranks: &'e [u32], k: usize) -> Self {
        let k = k.min(context.point_set.len() - 1);
        Self {
            fitted_metric: &context.fitted_metric,
            label_encoder: &context.data.encoder,
            class_ranks,
            k,
            rank_weights: [k.div_ceil(4), k].map(RankWeights::new),
        }
    }

    /// Returns the example for `votes`, with a ridge prediction of 0.
    pub fn encode_votes(&self, votes: &NeighborVotes) -> Example {
        let get_rank = |code: u32| self.class_ranks[self.label_encoder.encode_label(code) as usize];
        let (mut tallies, radius) = self.tally_classes(votes);
        let mut example = Example { len: 1, radius, ..Example::default() };
        example.classes[0] = get_rank(votes.own_class);
        // Single precision keeps rounding errors from deciding a tie.
        tallies.sort_unstable_by_key(|tally| {
            (Reverse((tally.vote_fractions[1] as f32).to_bits()), get_rank(tally.code))
        });
        for tally in &tallies {
            if tally.code == votes.own_class {
                example.predictors[0] = tally.to_predictors();
            } else if let i @ ..MAX_CANDIDATES = example.len as usize {
                example.classes[i] = get_rank(tally.code);
                example.predictors[i] = tally.to_predictors();
                example.len += 1;
            }
        }
        example
    }

    /// Returns the tally of each class among `votes`, sorted by class code, and the linear distance
    /// to the farthest voter.
    fn tally_classes(&self, votes: &NeighborVotes) -> (Vec<ClassTally>, f64) {
        let voters = votes.list_voters();
        let radius = self.fitted_metric.to_linear_distance(voters[voters.len() - 1].1);
        let (mut tallies, mut nearer_count) = (Vec::<ClassTally>::new(), 0);
        for tied_voters in voters.chunk_by(|a, b| a.1 == b.1) {
            let tied_count = tied_voters.iter().map(|(count, _)| count.row_count as usize).sum();
            let row_weights = (self.rank_weights.each_ref())
                .map(|weights| weights.compute_mean_weight(nearer_count, tied_count));
            for &(count, reduced_distance) in tied_voters {
                let i = tallies.partition_point(|tally| tally.code < count.class);
                if tallies.get(i).is_none_or(|tally| tally.code != count.class) {
                    tallies.insert(i, ClassTally { code: count.class, ..ClassTally::default() });
                }
                let (tally, row_count) = (&mut tallies[i], count.row_count as usize);
                for (fraction, weight) in tally.vote_fractions.iter_mut().zip(row_weights) {
                    *fraction += row_count as f64 * weight;
                }
                if tally.row_count < CLOSENESS_ROW_COUNT {
                    let distance = self.fitted_metric.to_linear_distance(reduced_distance);
                    let added_count = row_count.min(CLOSENESS_ROW_COUNT - tally.row_count);
                    tally.closeness += added_count as f64 * safe_divide(radius - distance, radius)
                        / CLOSENESS_ROW_COUNT as f64;
                }
                tally.row_count += row_count;
            }
            nearer_count += tied_count;
        }
        (tallies, radius)
    }
}

impl ClassTally {
    fn to_predictors(&self) -> [f32; PREDICTOR_COUNT] {
        let mut predictors = [0.0; PREDICTOR_COUNT];
        predictors[NEAR_VOTES] = self.vote_fractions[0].sqrt() as f32;
        predictors[ALL_VOTES] = self.vote_fractions[1].sqrt() as f32;
        predictors[CLOSENESS] = self.closeness as f32;
        predictors
    }
}

/// The cumulative vote weights of `k` neighbors, which are proportional to 1 / √rank and sum to 1.
struct RankWeights(Vec<f64>);

impl RankWeights {
    fn new(k: usize) -> Self {
        let mut sums = vec![0.0];
        (1..=k).for_each(|rank| sums.push(sums[rank - 1] + (rank as f64).sqrt().recip()));
        Self(sums.iter().map(|sum| sum / sums[k]).collect())
    }

    /// Returns the weight of each of `tied_count` equidistant rows after `nearer_count` others.
    fn compute_mean_weight(&self, nearer_count: usize, tied_count: usize) -> f64 {
        let get_sum = |row_count: usize| self.0[row_count.min(self.0.len() - 1)];
        (get_sum(nearer_count + tied_count) - get_sum(nearer_count)) / tied_count as f64
    }
}
