//! A type-erased view of an array that is not nested, for reading as numbers, codes or text.

use std::marker::PhantomData;

use chrono::NaiveDate;

use super::bitmap::Bitmap;
use super::encoding::{Encoder, Encoding, Integer};
use super::error::Result;
use super::value_ranges::ValueRanges;

/// Distinct integers up to this magnitude remain distinct as `f64`, even after a division.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 50) as f64;

#[derive(Clone, Copy, PartialEq)]
pub enum ScalarKind {
    /// An integer or a Boolean.
    Integer,
    Float,
    Decimal,
    Text,
    /// Text whose dtype declares it to be categorical.
    Categorical,
    Bytes,
    Date,
    /// A timestamp, a time of day or a duration.
    Time,
}

// These two traits replace `dyn Fn`, whose type names the lifetime of its result and would make
// every type that contains an `ArrayView` invariant.
pub trait Encodable: Send + Sync {
    fn encode(&self, encoder: Encoder) -> Encoding<'_>;
}

pub trait TextValues: Send + Sync {
    fn get_text(&self, value_index: usize) -> &str;
}

/// Implements those traits for a closure whose result borrows for `'a`.
struct BorrowingFn<'a, F>(F, PhantomData<&'a ()>);

impl<'a, F: Fn(Encoder) -> Encoding<'a> + Send + Sync> Encodable for BorrowingFn<'a, F> {
    fn encode(&self, encoder: Encoder) -> Encoding<'_> {
        self.0(encoder)
    }
}

impl<'a, F: Fn(usize) -> &'a str + Send + Sync> TextValues for BorrowingFn<'a, F> {
    fn get_text(&self, value_index: usize) -> &str {
        self.0(value_index)
    }
}

type GatherFn<'a> = Box<dyn Fn(&ValueRanges) -> Result<Vec<f64>> + Send + Sync + 'a>;

pub enum NumericValues<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
    /// Values of another type, which are converted when they are read.
    Converted(GatherFn<'a>),
}

impl NumericValues<'_> {
    /// Copies the values that `ranges` selects, as `f64`.
    pub fn gather(&self, ranges: &ValueRanges) -> Result<Vec<f64>> {
        match self {
            Self::F32(values) => ranges.gather(|i| values[i].into()),
            Self::F64(values) => ranges.gather(|i| values[i]),
            Self::Converted(gather_values) => gather_values(ranges),
        }
    }
}

pub struct ScalarView<'a> {
    /// The name of the dtype in the library that owns the array, for error messages.
    pub dtype_name: String,
    pub kind: ScalarKind,
    /// `None` unless a numeric distance between the values is defined.
    pub numbers: Option<NumericValues<'a>>,
    /// Distinct values up to this magnitude remain distinct in `numbers`.
    pub max_exact_magnitude: f64,
    pub encodable: Box<dyn Encodable + 'a>,
    /// `None` unless the values are text, categorical or Boolean.
    pub texts: Option<Box<dyn TextValues + 'a>>,
}

impl<'a> ScalarView<'a> {
    fn new(kind: ScalarKind, encode: impl Fn(Encoder) -> Encoding<'a> + Send + Sync + 'a) -> Self {
        Self {
            dtype_name: String::new(),
            kind,
            numbers: None,
            max_exact_magnitude: f64::INFINITY,
            encodable: Box::new(BorrowingFn(encode, PhantomData)),
            texts: None,
        }
    }

    fn with_numbers(self, get_number: impl Fn(usize) -> f64 + Send + Sync + 'a) -> Self {
        let numbers = NumericValues::Converted(Box::new(move |ranges| ranges.gather(&get_number)));
        Self { numbers: Some(numbers), ..self }
    }

    fn with_texts(self, get_text: impl Fn(usize) -> &'a str + Send + Sync + 'a) -> Self {
        Self { texts: Some(Box::new(BorrowingFn(get_text, PhantomData))), ..self }
    }

    /// Returns a view of `values` that can be encoded, but not read as numbers.
    fn from_integer_keys<T: Integer>(kind: ScalarKind, values: &'a [T]) -> Self {
        Self::new(kind, |encoder| encoder.encode_integers(values, |text| text.parse().ok()))
    }

    pub fn from_integers<T: Integer>(
        values: &'a [T],
        to_f64: impl Fn(T) -> f64 + Send + Sync + 'a,
    ) -> Self {
        let view = Self::from_integer_keys(ScalarKind::Integer, values)
            .with_numbers(move |i| to_f64(values[i]));
        Self { max_exact_magnitude: MAX_EXACT_INTEGER, ..view }
    }

    pub fn from_decimals(values: &'a [i128], scale: u32) -> Self {
        let divisor = 10_u128.pow(scale) as f64;
        let view = Self::from_integers(values, move |value| value as f64 / divisor);
        Self { kind: ScalarKind::Decimal, max_exact_magnitude: MAX_EXACT_INTEGER / divisor, ..view }
    }

    /// `from_f64` rounds a label that the user passed to the precision of `values`.
    pub fn from_floats<T: Copy + Into<f64> + Sync>(
        values: &'a [T],
        from_f64: fn(f64) -> T,
    ) -> Self {
        let to_key = |value: T| to_ordered_bits(value.into());
        let parse_key = move |text: &str| text.parse().ok().map(from_f64).map(to_key);
        let encode = move |encoder: Encoder| encoder.encode_keys(|i| to_key(values[i]), parse_key);
        Self::new(ScalarKind::Float, encode).with_numbers(|i| values[i].into())
    }

    pub fn from_f32(values: &'a [f32]) -> Self {
        let view = Self::from_floats(values, |value| value as f32);
        Self { numbers: Some(NumericValues::F32(values)), ..view }
    }

    pub fn from_f64(values: &'a [f64]) -> Self {
        let view = Self::from_floats(values, |value| value);
        Self { numbers: Some(NumericValues::F64(values)), ..view }
    }

    /// Reads Booleans as 0 and 1, on which Gower's numeric and categorical distances are equal.
    pub fn from_booleans(bitmap: Bitmap<'a>) -> Self {
        let get_bit = move |i| u8::from(bitmap.get(i));
        let encode = move |encoder: Encoder| encoder.encode_keys(get_bit, |text| text.parse().ok());
        Self::new(ScalarKind::Integer, encode)
            .with_numbers(move |i| get_bit(i).into())
            .with_texts(move |i| if bitmap.get(i) { "true" } else { "false" })
    }

    pub fn from_dates(epoch_days: &'a [i32]) -> Self {
        Self::new(ScalarKind::Date, |encoder| encoder.encode_integers(epoch_days, parse_epoch_days))
    }

    pub fn from_times(values: &'a [i64]) -> Self {
        Self::from_integer_keys(ScalarKind::Time, values)
    }

    pub fn from_bytes(get_bytes: impl Fn(usize) -> &'a [u8] + Copy + Send + Sync + 'a) -> Self {
        Self::new(ScalarKind::Bytes, move |encoder| encoder.encode_bytes(get_bytes))
    }

    pub fn from_texts(get_text: impl Fn(usize) -> &'a str + Copy + Send + Sync + 'a) -> Self {
        let encode = move |encoder: Encoder| encoder.encode_bytes(|i| get_text(i).as_bytes());
        Self::new(ScalarKind::Text, encode).with_texts(get_text)
    }

    /// The categories sort by their ids if `find_id` is given, and otherwise by `get_category(id)`.
    pub fn from_categories<T: Integer + Into<u32> + TryFrom<u32>>(
        ids: &'a [T],
        get_category: impl Fn(u32) -> &'a str + Copy + Send + Sync + 'a,
        find_id: Option<impl Fn(&str) -> Option<u32> + Copy + Send + Sync + 'a>,
    ) -> Self {
        let encode = move |encoder: Encoder| match find_id {
            Some(find_id) => {
                encoder.encode_integers(ids, move |text| find_id(text)?.try_into().ok())
            }
            None => encoder.encode_category_ids(ids, |id| get_category(id.into()).as_bytes()),
        };
        Self::new(ScalarKind::Categorical, encode).with_texts(move |i| get_category(ids[i].into()))
    }
}

/// Returns an integer that sorts in the same order as `value`, and is equal for 0.0 and -0.0.
fn to_ordered_bits(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Parses an ISO 8601 date as the number of days since 1970-01-01.
pub fn parse_epoch_days(iso_date: &str) -> Option<i32> {
    iso_date.parse::<NaiveDate>().ok().map(|date| date.to_epoch_days())
}
