//! A lock-free parallel schedule over all pairs of items, with mutable access to both items.
//!
//! The pair matrix is split recursively into quadrants, and quadrants that share no item run in
//! parallel. The schedule is cache-oblivious, and each item meets its partners in an order that
//! does not depend on the number of threads, so floating-point sums are reproducible.

use crate::runtime::progress::LoopTracker;
use crate::runtime::{self, parallel};

/// Calls `visit` once for each unordered pair of `items`, with the earlier item first. Ranges of up
/// to `grain_size` items are processed on one thread.
pub(crate) fn for_each_pair<T: Send>(
    items: &mut [T],
    grain_size: usize,
    visit: impl Fn(&mut T, &mut T) + Sync,
) {
    for_each_tile_within(items, grain_size, &|a, b| {
        for b in b {
            runtime::check_cancelled();
            a.iter_mut().for_each(|a| visit(a, b));
        }
    });
}

/// A callback that processes all pairs of an item of its first slice and an item of its second.
type VisitTile<'a, T> = dyn Fn(&mut [T], &mut [T]) + Sync + 'a;

/// Like [`for_each_pair`], but calls `visit` once for each tile of pairs.
pub(crate) fn for_each_tile_within<T: Send>(
    items: &mut [T],
    grain_size: usize,
    visit: &VisitTile<T>,
) {
    let pair_count = items.len() * items.len().saturating_sub(1) / 2;
    recurse_within(items, grain_size, &track_pairs(pair_count, visit));
}

/// Calls `visit` on tiles that cover each pair of an item of `a` and an item of `b` once.
pub(crate) fn for_each_tile_between<T: Send>(
    a: &mut [T],
    b: &mut [T],
    grain_size: usize,
    visit: &VisitTile<T>,
) {
    recurse_between(a, b, grain_size, &track_pairs(a.len() * b.len(), visit));
}

/// Wraps `visit`, so that it reports progress toward `pair_count` pairs and can be cancelled.
fn track_pairs<T>(pair_count: usize, visit: &VisitTile<T>) -> impl Fn(&mut [T], &mut [T]) + Sync {
    let tracker = LoopTracker::new(pair_count);
    move |a, b| {
        visit(a, b);
        tracker.add_steps(a.len() * b.len());
        runtime::check_cancelled();
    }
}

fn recurse_within<T: Send>(items: &mut [T], grain_size: usize, visit: &VisitTile<T>) {
    if items.len() < 2 {
        return;
    }
    let is_serial = items.len() <= grain_size;
    let (a, b) = items.split_at_mut(items.len() / 2);
    if is_serial {
        recurse_within(a, grain_size, visit);
        recurse_within(b, grain_size, visit);
    } else {
        parallel::join(
            || recurse_within(a, grain_size, visit),
            || recurse_within(b, grain_size, visit),
        );
    }
    recurse_between(a, b, grain_size, visit);
}

fn recurse_between<T: Send>(a: &mut [T], b: &mut [T], grain_size: usize, visit: &VisitTile<T>) {
    if a.len().min(b.len()) < 2 || a.len().max(b.len()) <= grain_size {
        return visit(a, b);
    }
    let (a1, a2) = a.split_at_mut(a.len() / 2);
    let (b1, b2) = b.split_at_mut(b.len() / 2);
    parallel::join(
        || recurse_between(a1, b1, grain_size, visit),
        || recurse_between(a2, b2, grain_size, visit),
    );
    parallel::join(
        || recurse_between(a1, b2, grain_size, visit),
        || recurse_between(a2, b1, grain_size, visit),
    );
}
