//! Dictionary encoding of labels and categorical features.
//!
//! The codes are dense, and ascend in the order in which Polars sorts the values.

use std::hash::Hash;
use std::ops::Range;
use std::str::FromStr;

use foldhash::HashMap;

use super::bitmap::Bitmap;
use super::value_ranges::{CHUNK_SIZE, ValueRanges};
use crate::data::MISSING;
use crate::runtime::{parallel, sort, vectorized};

/// Parses a value from text, and returns its code if the value occurs.
type FindCodeFn<'a> = Box<dyn Fn(&str) -> Option<u32> + Send + Sync + 'a>;

/// Fills a slice with the codes from a value index on. The codes of nulls are unspecified.
type WriteCodesFn<'a> = Box<dyn Fn(usize, &mut [u32]) + Send + Sync + 'a>;

/// Parses a key from text, and returns its index among the sorted keys.
trait FindKeyFn<S>: Fn(&[S], &str) -> Option<usize> + Send + Sync {}
impl<S, F: Fn(&[S], &str) -> Option<usize> + Send + Sync> FindKeyFn<S> for F {}

/// The element type of an integer array.
pub trait Integer: Copy + Hash + Ord + FromStr + TryInto<i64> + Send + Sync + 'static {}
impl<T: Copy + Hash + Ord + FromStr + TryInto<i64> + Send + Sync + 'static> Integer for T {}

/// The codes of a range of an array.
pub struct Encoding<'a> {
    write_unmasked_codes: WriteCodesFn<'a>,
    validity: Option<Bitmap<'a>>,
    /// For each code, the value index of its first occurrence.
    pub first_occurrences: Vec<usize>,
    pub find_code: FindCodeFn<'a>,
}

impl<'a> Encoding<'a> {
    /// `dictionary` holds the distinct sort keys in ascending order, each with the value index of
    /// its first occurrence.
    fn new<S: Send + Sync + 'a>(
        dictionary: Vec<(S, usize)>,
        find_key: impl FindKeyFn<S> + 'a,
        write_unmasked_codes: WriteCodesFn<'a>,
    ) -> Self {
        let (keys, first_occurrences): (Vec<S>, Vec<usize>) = dictionary.into_iter().unzip();
        let find_code = Box::new(move |text: &str| find_key(&keys, text).map(|code| code as u32));
        Self { write_unmasked_codes, validity: None, first_occurrences, find_code }
    }

    /// Gives the nulls of `validity` the code [`MISSING`].
    pub fn with_validity(self, validity: Option<Bitmap<'a>>) -> Self {
        Self { validity, ..self }
    }

    /// Fills `output` with the codes from the value index `start` on.
    fn write_range(&self, start: usize, output: &mut [u32]) {
        (self.write_unmasked_codes)(start, output);
        if let Some(validity) = self.validity {
            let nulls = output.iter_mut().zip(start..).filter(|&(_, i)| !validity.get(i));
            nulls.for_each(|(code, _)| *code = MISSING);
        }
    }

    /// Fills `output` with the codes of the values that `ranges` selects, from `offset` on.
    pub fn write_codes(&self, ranges: &ValueRanges, offset: usize, output: &mut [u32]) {
        ranges.fill_chunk(offset, output, |start, output| self.write_range(start, output));
    }

    /// Iterates lazily over the codes of `range`, for a caller that may stop early.
    pub fn iter_codes(&self, range: Range<usize>) -> impl Iterator<Item = u32> + Clone {
        const BUFFER_LENGTH: usize = 64;
        let end = range.end;
        range.step_by(BUFFER_LENGTH).flat_map(move |start| {
            let mut codes = [0; BUFFER_LENGTH];
            let code_count = BUFFER_LENGTH.min(end - start);
            self.write_range(start, &mut codes[..code_count]);
            codes.into_iter().take(code_count)
        })
    }
}

/// Builds the [`Encoding`] of the non-null values in a range of an array.
pub struct Encoder<'v> {
    validity: Option<Bitmap<'v>>,
    range: Range<usize>,
}

impl<'a, 'v> Encoder<'v> {
    pub fn new(validity: Option<Bitmap<'v>>, range: Range<usize>) -> Self {
        Self { validity, range }
    }

    /// Gives every value the code [`MISSING`].
    pub fn encode_as_missing(self) -> Encoding<'a> {
        self.encode_by_hashing(|_| None::<()>, |key| key, |_, _| None)
    }

    /// Encodes values that sort in the order of `get_key(value_index)`.
    pub fn encode_keys<K: Copy + Hash + Ord + Send + Sync + 'a>(
        self,
        get_key: impl Fn(usize) -> K + Sync,
        parse_key: impl Fn(&str) -> Option<K> + Send + Sync + 'a,
    ) -> Encoding<'a> {
        self.encode_by_hashing(|i| Some(get_key(i)), |key| key, build_key_finder(parse_key))
    }

    /// Encodes text or binary values, which sort by their bytes.
    pub fn encode_bytes(self, get_bytes: impl Fn(usize) -> &'a [u8] + Sync) -> Encoding<'a> {
        self.encode_by_hashing(|i| Some(get_bytes(i)), |bytes| bytes, find_text)
    }

    pub fn encode_integers<T: Integer>(
        self,
        values: &'a [T],
        parse_value: impl Fn(&str) -> Option<T> + Send + Sync + 'a,
    ) -> Encoding<'a> {
        self.encode_by_table(values, |value| value, build_key_finder(parse_value))
    }

    /// Encodes category `ids` that sort by the bytes of `get_text(id)`.
    pub fn encode_category_ids<T: Integer>(
        self,
        ids: &'a [T],
        get_text: impl Fn(T) -> &'a [u8] + Sync,
    ) -> Encoding<'a> {
        self.encode_by_table(ids, get_text, find_text)
    }

    /// Encodes integers through a lookup table if their range is small, and otherwise by hashing.
    ///
    /// The table is consulted on every read of the codes, which is faster than storing them.
    fn encode_by_table<T: Integer, S: Copy + Ord + Send + Sync + 'a>(
        self,
        values: &'a [T],
        to_sort_key: impl Fn(T) -> S + Sync,
        find_key: impl FindKeyFn<S> + 'a,
    ) -> Encoding<'a> {
        let Some((minimum, table_size)) = find_dense_range(&values[self.range.clone()]) else {
            return self.encode_by_hashing(|i| Some(values[i]), to_sort_key, find_key);
        };
        let to_offset = move |value: T| (value.try_into().unwrap_or(minimum) - minimum) as usize;
        let validity = self.validity;
        let mut table = vec![MISSING; table_size];
        let mut dictionary: Vec<(S, usize)> = (self.range)
            .filter(|&i| validity.is_none_or(|validity| validity.get(i)))
            .filter(|&i| std::mem::replace(&mut table[to_offset(values[i])], 0) == MISSING)
            .take(table_size)
            .map(|i| (to_sort_key(values[i]), i))
            .collect();
        dictionary.sort_unstable();
        (0..).zip(&dictionary).for_each(|(code, &(_, i))| table[to_offset(values[i])] = code);

        let is_identity = table.iter().copied().eq(0..table_size as u32);
        let write_codes = move |start: usize, output: &mut [u32]| {
            let entries = output.iter_mut().zip(&values[start..]);
            if is_identity {
                vectorized!(_ => for (code, &value) in entries {
                    *code = to_offset(value) as u32;
                });
            } else {
                entries.for_each(|(code, &value)| *code = table[to_offset(value)]);
            }
        };
        Encoding::new(dictionary, find_key, Box::new(write_codes))
    }

    /// Encodes any keys, hashing each value once, in parallel.
    ///
    /// Each chunk assigns local codes in order of first occurrence. Sorting the distinct keys of
    /// all chunks by `to_sort_key` then maps the local codes to global ones.
    fn encode_by_hashing<K: Copy + Hash + Eq, S: Copy + Ord + Send + Sync + 'a>(
        self,
        get_key: impl Fn(usize) -> Option<K> + Sync,
        to_sort_key: impl Fn(K) -> S + Sync,
        find_key: impl FindKeyFn<S> + 'a,
    ) -> Encoding<'a> {
        let range_start = self.range.start;
        let validity = self.validity;
        let mut codes = vec![MISSING; self.range.len()];

        let encode_chunk = |(chunk_index, chunk): (usize, &mut [u32])| {
            let mut local_codes = HashMap::default();
            let mut local_dictionary = Vec::new();
            for (code, i) in chunk.iter_mut().zip(range_start + chunk_index * CHUNK_SIZE..) {
                if validity.is_none_or(|validity| validity.get(i))
                    && let Some(key) = get_key(i)
                {
                    *code = *local_codes.entry(key).or_insert_with(|| {
                        local_dictionary.push((to_sort_key(key), i));
                        local_dictionary.len() as u32 - 1
                    });
                }
            }
            local_dictionary
        };
        let local_dictionaries =
            parallel::map(codes.chunks_mut(CHUNK_SIZE).enumerate(), encode_chunk);

        let mut dictionary = local_dictionaries.concat();
        sort::by_key(&mut dictionary, |&entry| entry);
        dictionary.dedup_by_key(|entry| entry.0);

        let find_global_code =
            |(key, _): &(S, usize)| dictionary.partition_point(|(other, _)| other < key) as u32;
        let chunks = codes.chunks_mut(CHUNK_SIZE).zip(&local_dictionaries);
        parallel::for_each(chunks, |(chunk, local_dictionary)| {
            let global_codes: Vec<u32> = local_dictionary.iter().map(find_global_code).collect();
            for code in chunk {
                *code = global_codes.get(*code as usize).copied().unwrap_or(MISSING);
            }
        });
        let write_codes = move |start: usize, output: &mut [u32]| {
            output.copy_from_slice(&codes[start - range_start..][..output.len()]);
        };
        Encoding::new(dictionary, find_key, Box::new(write_codes))
    }
}

fn build_key_finder<K: Ord>(
    parse_key: impl Fn(&str) -> Option<K> + Send + Sync,
) -> impl FindKeyFn<K> {
    move |sorted_keys: &[K], text: &str| sorted_keys.binary_search(&parse_key(text)?).ok()
}

fn find_text(sorted_texts: &[&[u8]], text: &str) -> Option<usize> {
    sorted_texts.binary_search(&text.as_bytes()).ok()
}

/// Returns the minimum of `values` and the size of their range, if that is at most `values.len()`.
fn find_dense_range<T: Integer>(values: &[T]) -> Option<(i64, usize)> {
    let merge_bounds = |a: (T, T), b: (T, T)| (a.0.min(b.0), a.1.max(b.1));
    let find_bounds = |chunk: &[T]| {
        vectorized!(_ => {
            chunk.iter().map(|&value| (value, value)).fold((chunk[0], chunk[0]), merge_bounds)
        })
    };
    let chunk_bounds = parallel::map(values.chunks(4 * CHUNK_SIZE), find_bounds);
    let (minimum, maximum) = chunk_bounds.into_iter().reduce(merge_bounds)?;
    let (minimum, maximum) = (minimum.try_into().ok()?, maximum.try_into().ok()?);
    let is_dense = maximum.abs_diff(minimum) < values.len() as u64;
    is_dense.then(|| (minimum, (maximum - minimum) as usize + 1))
}
