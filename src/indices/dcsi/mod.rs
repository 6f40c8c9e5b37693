//! DCSI, the density cluster separability index (Gauss, Scheipl and Herrmann).

pub(super) mod core_points;

use serde::{Deserialize, Serialize};

use self::core_points::{
    CoreOptions, CorePoints, find_core, find_core_rows, prepare_closest_pairs,
};
use super::scorer::Scorer;
use crate::context::{
    Class, Computation, ComputationSpec, Dataset, NoisePolicy, ScoringContext, run_computation,
};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined, validate_option};
use crate::math::{compensated_sum, quantile, safe_divide};
use crate::neighbors::KnnQuery;
use crate::options::options;
use crate::runtime::{self, limits, parallel, progress};

options! {
    /// Sep / (Sep + Conn) for each pair of classes. The separation Sep is the smallest distance
    /// between their core points, and the connectedness Conn is the longest edge in the minimum
    /// spanning tree of either class's core points.
    Dcsi {
        /// A core point has at least this many other rows of its class within ε.
        min_pts: usize = 5,
        /// The radius ε for all classes. If `None`, each class's ε follows from `eps_quantile`.
        eps: Option<f64> = None,
        /// A class's ε is this quantile of its rows' distances to their 2 × `min_pts`-th nearest
        /// neighbor in the class.
        eps_quantile: f64 = 0.5,
        /// The aggregation over the pairs of classes.
        aggregate: Aggregate = Aggregate::Mean,
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether the neighbor search must be exact. If `false`, high-dimensional data is faster,
        /// and the value is within 0.005 of the exact one.
        exact: bool = true,
        /// Per-class overrides of `min_pts`, by class code.
        #[serde(skip)]
        class_min_pts: Vec<(u32, usize)> = Vec::new(),
        /// Per-class overrides of `eps`, by class code.
        #[serde(skip)]
        class_eps: Vec<(u32, f64)> = Vec::new(),
    }
}

/// The aggregation of DCSI over more than two classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregate {
    /// The mean over pairs.
    Mean,
    /// The median over pairs.
    Median,
    /// The minimum over pairs.
    Min,
    /// Sep / (Sep + Conn) of the mean Sep and the mean Conn.
    PooledMean,
    /// Sep / (Sep + Conn) of the median Sep and the median Conn.
    PooledMedian,
    /// Sep / (Sep + Conn) of the smallest Sep and the largest Conn.
    PooledWorst,
}

/// DCSI and its terms for two classes. A value is `None` if it depends on a class that is a
/// singleton or has no core point.
#[derive(Debug, Clone, PartialEq)]
pub struct DcsiPair {
    /// The class codes, in ascending order.
    pub classes: [u32; 2],
    /// For each class, the longest edge of the minimum spanning tree of its core points.
    pub connectedness: [Option<f64>; 2],
    /// The index for these two classes.
    pub dcsi: Option<f64>,
    /// The smallest distance between core points of the two classes.
    pub separation: Option<f64>,
    /// The two rows at that distance.
    pub rows: Option<[u32; 2]>,
}

impl Computation for Dcsi {
    fn validate(&self) -> Result<()> {
        let mut radii = self.eps.into_iter().chain(self.class_eps.iter().map(|&(_, eps)| eps));
        radii.try_for_each(|eps| self.metric.validate_radius(eps))?;
        validate_option(
            (0.0..=1.0).contains(&self.eps_quantile),
            "eps_quantile",
            "between 0 and 1",
            self.eps_quantile,
        )
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let pair_count = limits::count_pairs(context.data.count_non_singletons());
        limits::VISITED_PAIRS.check_count(pair_count)?;
        if matches!(self.aggregate, Aggregate::Median | Aggregate::PooledMedian) {
            limits::STORED_PAIRS.check_count(pair_count)?;
            runtime::check_allocation(2 * size_of::<f64>() * pair_count as usize)?;
        }
        Ok(self.estimate_cores_cost(context) + estimate_pairs_cost(context))
    }
}

impl Scorer for Dcsi {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        use Aggregate::{Mean, Median, Min, PooledMean, PooledMedian, PooledWorst};
        let class_count = context.data.count_non_singletons();
        let fitted_metric = &context.fitted_metric;
        if class_count < 2 {
            return Ok(Err(Undefined::TooFewLargeClasses));
        }
        let cores = self.find_cores(context)?;
        let pair_count = limits::count_pairs(class_count);
        let cores: Vec<&CorePoints> = cores.iter().flatten().collect();
        if cores.len() < class_count {
            return Ok(Err(Undefined::NoCoreRow));
        }

        let is_pooled = matches!(self.aggregate, PooledMean | PooledMedian | PooledWorst);
        let finder = prepare_closest_pairs(
            &context.point_set,
            cores.iter().map(|core| KnnQuery::new(&core.tree)).collect(),
        )?;
        let compute_pair_value = |a: usize, b: usize| {
            let separation = finder.find_between([a, b]).weight;
            if is_pooled {
                fitted_metric.to_scaled_distance(separation)
            } else {
                compute_pair_dcsi(cores[a], cores[b], separation)
            }
        };
        // Pairs are evaluated one class at a time, so only the median stores all of them.
        let compute_later_pairs = |a: usize| {
            let later_count = class_count - a - 1;
            parallel::collect_tracked(later_count, later_count / 16 + 1, |offset| {
                compute_pair_value(a, a + 1 + offset)
            })
        };
        let find_min = |values: Vec<f64>| values.into_iter().fold(f64::INFINITY, f64::min);
        let summary = progress::track(
            || estimate_pairs_cost(context),
            || match self.aggregate {
                Mean | PooledMean => {
                    compensated_sum(parallel::map_tracked(0..class_count, |a| {
                        compensated_sum(compute_later_pairs(a))
                    })) / pair_count as f64
                }
                Median | PooledMedian => quantile(
                    &mut parallel::map_tracked(0..class_count, compute_later_pairs).concat(),
                    0.5,
                ),
                Min | PooledWorst => find_min(parallel::map_tracked(0..class_count, |a| {
                    find_min(compute_later_pairs(a))
                })),
            },
        );
        let mut connectedness: Vec<f64> =
            cores.iter().map(|core| fitted_metric.to_scaled_distance(core.connectedness)).collect();
        let pooled_connectedness = match self.aggregate {
            Mean | Median | Min => return Ok(Ok(summary)),
            PooledMean => compensated_sum(connectedness) / class_count as f64,
            PooledMedian => quantile(&mut connectedness, 0.5),
            PooledWorst => quantile(&mut connectedness, 1.0),
        };
        Ok(Ok(safe_divide(summary, summary + pooled_connectedness)))
    }
}

/// The computation of DCSI's core points only, which evaluates no pair of classes.
struct CoreRowComputation<'a>(&'a Dcsi);

impl Computation for CoreRowComputation<'_> {
    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn metric(&self) -> Metric {
        self.0.metric
    }

    fn is_exact(&self) -> bool {
        self.0.exact
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(self.0.estimate_cores_cost(context))
    }
}

impl Dcsi {
    /// Returns whether each row is a core point of its class, or `None` for noise and singleton
    /// classes.
    pub(crate) fn flag_core_rows(&self, data: &Dataset) -> Result<Vec<Option<bool>>> {
        let spec = ComputationSpec {
            name: "dcsi_core",
            noise_policy: NoisePolicy::Exclude,
            computation: &CoreRowComputation(self),
        };
        run_computation(data, spec, |context| {
            let core_rows = context.map_classes(|class, point_set| {
                find_core_rows(point_set, self.get_core_options(class))
            })?;
            let classes = data.classes.iter().filter(|class| class.len() > 1);
            let defaults = classes.flat_map(|class| &*class.row_set.rows).map(|&row| (row, false));
            let core_flags = core_rows.into_iter().flatten().map(|row| (row, true));
            Ok(data.scatter_to_rows(defaults.chain(core_flags)))
        })
    }

    pub(super) fn get_core_options(&self, class: &Class) -> CoreOptions {
        fn find_class_value<T: Copy>(entries: &[(u32, T)], class: &Class) -> Option<T> {
            entries.iter().find(|(code, _)| *code == class.code).map(|&(_, value)| value)
        }
        CoreOptions {
            min_pts: find_class_value(&self.class_min_pts, class).unwrap_or(self.min_pts),
            eps: find_class_value(&self.class_eps, class).or(self.eps),
            eps_quantile: self.eps_quantile,
        }
    }

    /// Returns the core points of each class, or `None` for a class that has none.
    fn find_cores<'a>(
        &self,
        context: &ScoringContext<'_, 'a>,
    ) -> Result<Vec<Option<CorePoints<'a>>>> {
        context.map_classes(|class, point_set| find_core(point_set, self.get_core_options(class)))
    }

    fn estimate_cores_cost(&self, ScoringContext { data, point_set, .. }: &ScoringContext) -> f64 {
        let estimate_class_cost = |class: &Class| {
            let row_count = class.len();
            let k = self.get_core_options(class).min_pts.saturating_mul(2);
            point_set.cost.estimate_knn(row_count, k)
                + point_set.cost.estimate_knn(row_count, 5)
                + point_set.cost.estimate_mst(row_count)
        };
        data.classes.iter().map(estimate_class_cost).sum()
    }

    pub(crate) fn compute_pair_table(&self, context: &ScoringContext) -> Result<Vec<DcsiPair>> {
        let ScoringContext { data, fitted_metric, point_set, .. } = context;
        let pairs = data.list_class_pairs(size_of::<DcsiPair>())?;
        let cores = self.find_cores(context)?;
        let (class_indices, cores): (Vec<usize>, Vec<&CorePoints>) = (0..)
            .zip(&cores)
            .filter_map(|(class_index, core)| Some((class_index, core.as_ref()?)))
            .unzip();
        // Ranks increase from class to class, so a tie is broken by the lowest rank in the first
        // class.
        let rank_offsets = cores.iter().scan(0, |next_rank, core| {
            Some((&core.tree, std::mem::replace(next_rank, *next_rank + core.tree.len() as u32)))
        });
        let ranks = parallel::map(rank_offsets, |(tree, rank_offset)| {
            let ranks = point_set.compute_ranks(tree, None);
            tree.build_ranks(|point_index| rank_offset + ranks.get(point_index))
        });
        let sides = cores.iter().zip(&ranks);
        let sides = sides.map(|(core, ranks)| KnnQuery::with_ranks(&core.tree, ranks));
        let finder = prepare_closest_pairs(point_set, sides.collect())?;
        let describe_pair = |pair: [usize; 2]| {
            let [a, b] = pair.map(|class_index| class_indices.binary_search(&class_index).ok());
            let closest = a.zip(b).map(|(a, b)| (cores[a], cores[b], finder.find_between([a, b])));
            DcsiPair {
                classes: pair.map(|class_index| data.classes[class_index].code),
                connectedness: [a, b]
                    .map(|i| Some(fitted_metric.to_distance(cores[i?].connectedness))),
                dcsi: closest.map(|(a, b, closest)| compute_pair_dcsi(a, b, closest.weight)),
                separation: closest.map(|(.., closest)| fitted_metric.to_distance(closest.weight)),
                rows: closest.map(|(a, b, closest)| {
                    [
                        a.tree.rows()[closest.point_indices[0]],
                        b.tree.rows()[closest.point_indices[1]],
                    ]
                }),
            }
        };
        Ok(progress::track(
            || estimate_pairs_cost(context),
            || {
                parallel::collect_tracked(pairs.len(), pairs.len() / 1024 + 1, |i| {
                    describe_pair(pairs[i])
                })
            },
        ))
    }
}

fn compute_pair_dcsi(a: &CorePoints, b: &CorePoints, reduced_separation: f64) -> f64 {
    let fitted_metric = &a.tree.fitted_metric;
    let separation = fitted_metric.to_scaled_distance(reduced_separation);
    safe_divide(
        separation,
        separation + fitted_metric.to_scaled_distance(a.connectedness.max(b.connectedness)),
    )
}

/// Estimates the cost of the closest-pair searches: a 1-NN search of all rows, minus the
/// within-class searches, plus a fixed overhead per pair of classes.
fn estimate_pairs_cost(ScoringContext { data, point_set, .. }: &ScoringContext) -> f64 {
    let estimate_search_cost = |row_count: usize| point_set.cost.estimate_knn(row_count, 1);
    let overhead_per_pair = 1000.0 + point_set.cost.estimate_pairs(128.0);
    (estimate_search_cost(point_set.len()) - data.sum_over_class_sizes(estimate_search_cost))
        .max(0.0)
        + overhead_per_pair * limits::count_pairs(data.count_non_singletons()) as f64
}
