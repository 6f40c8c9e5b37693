//! The options, the cost and the stages of UMAP.

use std::sync::Arc;

use super::curve::SimilarityCurve;
use super::initialization::initialize_layout;
use super::layout_graph::LayoutGraph;
use super::optimizer::{Optimizer, estimate_optimizer_cost};
use super::spectral::estimate_spectral_cost;
use crate::context::{
    Computation, ComputationSpec, Dataset, NoisePolicy, PointSet, ScoringContext, run_computation,
};
use crate::data::{LANES, MISSING, RowIndex};
use crate::distance::Metric;
use crate::error::{Result, validate_option};
use crate::graph::{RankedKnn, build_fuzzy_graph};
use crate::neighbors::UniquePoints;
use crate::options::options;
use crate::runtime::{self, parallel, progress};

const MAX_COMPONENTS: usize = 1024;

/// The peak memory of the k-NN lists and the graphs, for each neighbor of each point. The other
/// data of a point takes as much as two neighbors.
const BYTES_PER_NEIGHBOR: usize = 80;

/// The peak memory of the optimizer, for each coordinate of each point.
const BYTES_PER_COORDINATE: usize = 12;

options! {
    /// The options of [`Dataset::umap`]. They have the same meaning as in umap-learn.
    Umap {
        /// The number of coordinates per row, from 1 to 1,024.
        n_components: usize = 2,
        /// The size of each point's neighborhood, including the point itself. It is at least 2, and
        /// is capped at the number of distinct rows.
        n_neighbors: usize = 15,
        /// The distance in the embedding below which points are fully similar, from 0 to 1.
        min_dist: f64 = 0.1,
        /// The distance metric between rows.
        metric: Metric = Metric::Euclidean,
        /// Whether the neighbor search must be exact.
        exact: bool = false,
        /// The seed of the sampled gradients.
        seed: u64 = 0,
    }
}

/// The coordinates of the input rows in a space of few dimensions.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Embedding {
    /// For each input row, whether it has coordinates, which is so unless it is [`MISSING`].
    pub is_embedded: Vec<bool>,
    /// The coordinates of all input rows in row-major order, with zeros for a row that has none.
    pub coordinates: Vec<f32>,
}

impl Umap {
    /// Returns an error if an option is out of bounds.
    pub fn validate(&self) -> Result<()> {
        let &Self { n_components, n_neighbors, min_dist, .. } = self;
        let is_valid_count = (1..=MAX_COMPONENTS).contains(&n_components);
        validate_option(is_valid_count, "n_components", "between 1 and 1024", n_components)?;
        validate_option(n_neighbors >= 2, "n_neighbors", "at least 2", n_neighbors)?;
        validate_option((0.0..=1.0).contains(&min_dist), "min_dist", "between 0 and 1", min_dist)
    }

    /// Returns the number of other points in each neighborhood, among `point_count` ≥ 1 points.
    fn count_neighbors(&self, point_count: usize) -> usize {
        self.n_neighbors.min(point_count) - 1
    }

    /// Estimates the CPU cycles of the initialization and of the optimizer.
    fn estimate_layout_costs(&self, point_count: usize) -> [f64; 2] {
        // Each point's weights sum to log₂(k + 1), and the union with the reverse edges adds to
        // both that sum and the edge count.
        const UNION_GROWTH: f64 = 1.6;
        let k = self.count_neighbors(point_count) as f64;
        let [edge_count, total_weight] =
            [k, (k + 1.0).log2()].map(|per_point| UNION_GROWTH * per_point * point_count as f64);
        [
            estimate_spectral_cost(edge_count),
            estimate_optimizer_cost(point_count, edge_count, total_weight, self.n_components),
        ]
    }
}

impl Computation for Umap {
    fn validate(&self) -> Result<()> {
        self.validate()
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn estimate_cost(&self, ScoringContext { point_set, .. }: &ScoringContext) -> Result<f64> {
        let (row_count, k) = (point_set.len(), self.count_neighbors(point_set.len()));
        let layout_cost: f64 = self.estimate_layout_costs(row_count).iter().sum();
        Ok(point_set.cost.estimate_knn(row_count, k) + layout_cost)
    }
}

/// Returns the UMAP embedding of the rows of `dataset`, whose class labels are ignored.
pub(crate) fn compute_umap(dataset: &Dataset, options: &Umap) -> Result<Embedding> {
    let spec =
        ComputationSpec { name: "umap", noise_policy: NoisePolicy::Include, computation: options };
    run_computation(dataset, spec, |context| {
        let is_embedded: Vec<bool> = dataset.labels.iter().map(|&label| label != MISSING).collect();
        let coordinate_count = is_embedded.len() * options.n_components;
        runtime::check_allocation(coordinate_count * size_of::<f32>())?;
        let mut coordinates = vec![0.0; coordinate_count];
        if context.point_set.len() > 1 {
            embed_rows(context, options, &mut coordinates)?;
        }
        Ok(Embedding { is_embedded, coordinates })
    })
}

/// Embeds the unique points of `context`, and writes each to the `coordinates` of its rows.
fn embed_rows(context: &ScoringContext, options: &Umap, coordinates: &mut [f32]) -> Result<()> {
    let ScoringContext { point_set, fitted_metric, .. } = context;
    let unique_points = find_unique_points(point_set, options.metric)?;
    // A single point stays at the origin.
    if unique_points.len() == 1 {
        return Ok(());
    }
    let (k, axis_count) = (options.count_neighbors(unique_points.len()), options.n_components);
    let bytes_per_point = (k + 2) * BYTES_PER_NEIGHBOR + axis_count * BYTES_PER_COORDINATE;
    runtime::check_allocation(unique_points.len().saturating_mul(bytes_per_point))?;
    let to_distance = |reduced| fitted_metric.to_scaled_distance(reduced);
    let knn = RankedKnn::search(point_set, &unique_points.tree, k, &to_distance)?;
    let graph = LayoutGraph::new(build_fuzzy_graph(&knn, k));
    let (order, components) = graph.order_nodes();
    let get_rows = |&rank: &u32| {
        &unique_points.rows()[unique_points.row_range(knn.point_indices[rank as usize] as usize)]
    };
    let rows_by_node: Vec<&[RowIndex]> = order.iter().map(get_rows).collect();
    drop(knn);
    let graph = graph.permute(&order);

    let [initialization_cost, optimizer_cost] = options.estimate_layout_costs(graph.len());
    let initial_points = progress::track(
        || initialization_cost,
        || initialize_layout(&graph, &components, point_set, &rows_by_node, axis_count),
    )?;
    let curve = SimilarityCurve::fit(options.min_dist);
    let optimizer = Optimizer { graph: &graph, curve, axis_count, seed: options.seed };
    let get_initial =
        |node: usize, axis: usize| initial_points[node].get(axis).copied().unwrap_or(0.0);
    let layout = progress::track(|| optimizer_cost, || optimizer.optimize_layout(get_initial));

    for (node, rows) in rows_by_node.into_iter().enumerate() {
        for &row_index in rows {
            let output = &mut coordinates[row_index as usize * axis_count..][..axis_count];
            output.iter_mut().zip(layout.iter_coordinates(node)).for_each(|(to, from)| *to = from);
        }
    }
    Ok(())
}

/// Returns the unique points of `point_set`. The indices do not deduplicate a distance matrix, so
/// its rows are merged here where their distance is 0.
fn find_unique_points<'a>(
    point_set: &PointSet<'a>,
    metric: Metric,
) -> Result<Arc<UniquePoints<'a>>> {
    if metric != Metric::Precomputed {
        return point_set.get_unique_points();
    }
    let points = point_set.gather_points(&point_set.rows)?;
    let mut first_occurrences = parallel::collect(point_set.len(), LANES, |i| {
        let distances = point_set.compute_distances((&points, i), &points);
        distances[..i].iter().position(|&distance| distance == 0.0).unwrap_or(i) as u32
    });
    // Zero distances form chains in a matrix that violates the triangle inequality.
    for i in 0..first_occurrences.len() {
        first_occurrences[i] = first_occurrences[first_occurrences[i] as usize];
    }
    let build_tree = |rows: &[RowIndex]| point_set.build_tree(rows);
    UniquePoints::new(&point_set.rows, Some(first_occurrences), build_tree).map(Arc::new)
}
