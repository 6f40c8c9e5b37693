//! A deterministic parallel sort.

use super::cancellation::check_cancelled;
use super::parallel;
use super::pool::scale_task_size;

/// Sorts `items` by `get_key`. The sort is unstable, but the order of equal keys does not depend on
/// the number of threads.
///
/// The standard library's branchless sort is about twice as fast on one thread as Rayon's, so this
/// function only partitions at medians and sorts each partition with the former.
pub(crate) fn by_key<T: Send, K: Ord>(
    items: &mut [T],
    get_key: impl Fn(&T) -> K + Copy + Send + Sync,
) {
    const MAX_SERIAL_LENGTH: usize = 1 << 15;
    if items.len() <= scale_task_size(MAX_SERIAL_LENGTH) {
        return items.sort_unstable_by_key(get_key);
    }
    check_cancelled();
    let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, get_key);
    parallel::join(|| by_key(low, get_key), || by_key(high, get_key));
}
