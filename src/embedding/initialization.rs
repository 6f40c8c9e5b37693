//! The initial layout: the spectral embedding of each connected component, in a box of its own.

use std::ops::Range;

use super::layout_graph::LayoutGraph;
use super::spectral::{SUBSPACE_SIZE, SpectralPoint, embed_component};
use crate::context::PointSet;
use crate::data::RowIndex;
use crate::error::Result;
use crate::runtime::{self, parallel};

/// The side length of the cube that holds all components, as in umap-learn.
const LAYOUT_SIZE: f32 = 10.0;

/// A connected component with its points.
struct Component<'p> {
    points: &'p mut [SpectralPoint],
    /// The row of the node of highest degree, which is the most central one.
    representative: RowIndex,
    /// The position of `representative` along the direction of the current split.
    projection: f64,
}

/// An axis-aligned box.
#[derive(Clone, Copy)]
struct Cell {
    center: SpectralPoint,
    sides: SpectralPoint,
}

/// Returns the initial point of each node, of which only the first `axis_count` coordinates are
/// meaningful. `rows_by_node` refers to `point_set`.
pub(super) fn initialize_layout(
    graph: &LayoutGraph,
    component_ranges: &[Range<usize>],
    point_set: &PointSet,
    rows_by_node: &[&[RowIndex]],
    axis_count: usize,
) -> Result<Vec<SpectralPoint>> {
    let mut embeddings =
        parallel::map_tracked(component_ranges, |range| embed_component(graph, range.clone()));
    let mut components: Vec<Component> = (embeddings.iter_mut().zip(component_ranges))
        .map(|(points, range)| {
            let hub = range.clone().max_by_key(|&node| graph.get_degree(node).to_bits());
            let representative = rows_by_node[hub.expect("a component has a node")][0];
            Component { points, representative, projection: 0.0 }
        })
        .collect();
    let cell = Cell { center: [0.0; SUBSPACE_SIZE], sides: [LAYOUT_SIZE; SUBSPACE_SIZE] };
    pack_components(point_set, &mut components, cell, axis_count.min(SUBSPACE_SIZE))?;
    Ok(embeddings.concat())
}

/// Divides `cell` among `components` by recursive bisection, in proportion to their sizes, and
/// moves each into its part. Components that are close in `point_set` tend to stay on one side.
fn pack_components(
    point_set: &PointSet,
    components: &mut [Component],
    cell: Cell,
    axis_count: usize,
) -> Result<()> {
    runtime::check_cancelled();
    if let [component] = components {
        fit_into_cell(component.points, cell, axis_count);
        return Ok(());
    }
    sort_along_diameter(point_set, components)?;
    let count_nodes =
        |components: &[Component]| components.iter().map(|c| c.points.len()).sum::<usize>();
    let node_count = count_nodes(components);
    // A component goes to the side that holds its middle node, so neither side is empty.
    let mut preceding_count = 0;
    let low_count = (components.iter())
        .take_while(|component| {
            preceding_count += component.points.len();
            2 * preceding_count - component.points.len() < node_count
        })
        .count();
    let (low_components, high_components) = components.split_at_mut(low_count);

    let longest_axis = (0..axis_count).min_by(|&a, &b| cell.sides[b].total_cmp(&cell.sides[a]));
    let axis = longest_axis.expect("the layout has an axis");
    for (components, direction) in [(low_components, -0.5), (high_components, 0.5)] {
        let mut part = cell;
        part.sides[axis] *= count_nodes(components) as f32 / node_count as f32;
        part.center[axis] += direction * (cell.sides[axis] - part.sides[axis]);
        pack_components(point_set, components, part, axis_count)?;
    }
    Ok(())
}

/// Sorts `components` by the difference of their distances to two distant ones.
fn sort_along_diameter(point_set: &PointSet, components: &mut [Component]) -> Result<()> {
    let rows: Vec<RowIndex> = components.iter().map(|c| c.representative).collect();
    let points = point_set.gather_points(&rows)?;
    let compute_distances_from_farthest = |distances: &[f64]| {
        let farthest = (0..rows.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        point_set.compute_distances((&points, farthest.expect("there are components")), &points)
    };
    let from_start =
        compute_distances_from_farthest(&point_set.compute_distances((&points, 0), &points));
    let from_end = compute_distances_from_farthest(&from_start);
    for (i, component) in components.iter_mut().enumerate() {
        component.projection = from_start[i] - from_end[i];
    }
    components.sort_by(|a, b| a.projection.total_cmp(&b.projection));
    Ok(())
}

/// Scales each coordinate of `points` to span the largest cube in the center of `cell`.
fn fit_into_cell(points: &mut [SpectralPoint], cell: Cell, axis_count: usize) {
    let side = cell.sides[..axis_count].iter().copied().fold(f32::INFINITY, f32::min);
    for axis in 0..axis_count {
        let (min, max) = points.iter().fold((f32::INFINITY, f32::NEG_INFINITY), |(min, max), p| {
            (min.min(p[axis]), max.max(p[axis]))
        });
        let scale = if max > min { side / (max - min) } else { 0.0 };
        for point in &mut *points {
            point[axis] = cell.center[axis] + scale * (point[axis] - min.midpoint(max));
        }
    }
}
