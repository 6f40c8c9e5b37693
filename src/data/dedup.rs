//! Detection of duplicate rows by partitioned hashing.
//!
//! Rows are partitioned by hash, a bit set discards most of those whose hash is unique, and the
//! rest are sorted by hash and compared exactly.

use super::features::Features;
use super::index_types::RowIndex;
use crate::runtime;
use crate::runtime::parallel::{self, ROWS_PER_TASK};

/// The approximate number of rows per partition, at which its bit sets fit in the cache.
const PARTITION_SIZE: usize = 1 << 16;
const MAX_PARTITIONS: usize = 256;

/// The upper 32 bits of a row's hash, followed by the row's 32-bit position in the input.
type HashEntry = u64;

/// Returns, for each of `rows`, the position in `rows` of the first row with the same features and
/// the same `get_tag(row)`. Returns `None` if there are no duplicates.
pub(crate) fn find_first_occurrences(
    features: &Features,
    rows: &[RowIndex],
    get_tag: impl Fn(RowIndex) -> u32 + Sync,
) -> Option<Vec<u32>> {
    let partition_count = (rows.len() / runtime::scale_task_size(PARTITION_SIZE))
        .next_power_of_two()
        .min(MAX_PARTITIONS);
    let rows_per_task =
        (ROWS_PER_TASK / features.feature_count()).max(256).max(1024 * (partition_count - 1));
    let partition_chunk = |(chunk_index, rows): (usize, &[RowIndex])| {
        let mut hashes: Vec<u64> = rows.iter().map(|&row| get_tag(row).into()).collect();
        features.hash_into(rows, &mut hashes);
        let mean_size = rows.len() / partition_count;
        let mut partitions =
            Vec::from_fn(partition_count, |_| Vec::with_capacity(mean_size + mean_size / 8));
        for (hash, position) in hashes.into_iter().zip((chunk_index * rows_per_task) as u64..) {
            partitions[hash as usize & (partition_count - 1)].push(hash >> 32 << 32 | position);
        }
        partitions
    };
    let partitions_by_chunk: Vec<Vec<Vec<HashEntry>>> =
        parallel::map(rows.chunks(rows_per_task).enumerate(), partition_chunk);

    let are_equal =
        |a: RowIndex, b: RowIndex| get_tag(a) == get_tag(b) && features.compare_rows(a, b).is_eq();
    let find_duplicates = |partition_index: usize| {
        let lists = partitions_by_chunk.iter().map(|partitions| &partitions[partition_index][..]);
        let mut collisions = find_collisions(lists);
        collisions.sort_unstable();
        let (mut duplicates, mut unique_positions) = (Vec::new(), Vec::new());
        for group in collisions.chunk_by(|a, b| a >> 32 == b >> 32).filter(|group| group.len() > 1)
        {
            unique_positions.clear();
            for position in group.iter().map(|&entry| entry as u32) {
                let row = rows[position as usize];
                match unique_positions.iter().find(|&&first| are_equal(rows[first as usize], row)) {
                    None => unique_positions.push(position),
                    Some(&first) => duplicates.push((position, first)),
                }
            }
        }
        duplicates
    };
    let duplicates = parallel::map(0..partition_count, find_duplicates);
    let mut first_occurrences = None;
    for (position, first) in duplicates.into_iter().flatten() {
        let table = first_occurrences.get_or_insert_with(|| Vec::from_iter(0..rows.len() as u32));
        table[position as usize] = first;
    }
    first_occurrences
}

/// Returns the entries of `lists` that share a hash bucket with another entry. About 5% of the
/// entries with a unique hash are false positives.
fn find_collisions<'e>(lists: impl Iterator<Item = &'e [HashEntry]> + Clone) -> Vec<HashEntry> {
    let word_count = (lists.clone().map(<[_]>::len).sum::<usize>() / 2 + 1).next_power_of_two();
    let locate_bucket =
        |entry: HashEntry| ((entry >> 37) as usize & (word_count - 1), 1_u32 << (entry >> 32 & 31));
    // Each bucket has two bits: whether it has at least one entry, and whether it has at least two.
    let mut buckets = vec![[0; 2]; word_count];
    lists.clone().flatten().map(|&entry| locate_bucket(entry)).for_each(|(word_index, bit)| {
        let [once, twice] = buckets[word_index];
        buckets[word_index] = [once | bit, twice | once & bit];
    });
    let mut collisions = Vec::new();
    let has_collision = |&&entry: &&HashEntry| {
        let (word_index, bit) = locate_bucket(entry);
        buckets[word_index][1] & bit != 0
    };
    for list in lists {
        collisions.extend(list.iter().filter(has_collision));
    }
    collisions
}
