//! Conversion of Arrow arrays to the reader's [`ArrayView`].

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use crate::io::reader::{ArrayLayout, ArrayView, Bitmap, ScalarView};

/// A column that is cast to one of the few types that can be viewed. Float32 and Float64 values are
/// not copied.
pub struct CanonicalColumn {
    name: String,
    original_dtype: DataType,
    array: ArrayRef,
}

impl CanonicalColumn {
    pub fn new(name: &str, array: &ArrayRef) -> Result<Self, ArrowError> {
        let original_dtype = array.data_type().clone();
        let array = arrow_cast::cast(array, &to_canonical_dtype(&original_dtype))?;
        Ok(Self { name: name.to_owned(), original_dtype, array })
    }

    pub fn to_view(&self) -> ArrayView<'_> {
        view_array(&self.name, &self.original_dtype, &self.array)
    }
}

fn to_canonical_dtype(dtype: &DataType) -> DataType {
    let convert_field = |field: &FieldRef| {
        Arc::new(Field::new(field.name(), to_canonical_dtype(field.data_type()), true))
    };
    match dtype {
        DataType::Dictionary(_, value_dtype) => to_canonical_dtype(value_dtype),
        DataType::List(item) | DataType::LargeList(item) => {
            DataType::LargeList(convert_field(item))
        }
        DataType::FixedSizeList(item, width) => {
            DataType::FixedSizeList(convert_field(item), *width)
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(convert_field).collect()),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Float32 | DataType::UInt64 | DataType::Date32 | DataType::Interval(_) => {
            dtype.clone()
        }
        _ if dtype.is_integer() || dtype.is_temporal() => DataType::Int64,
        _ if dtype.is_numeric() => DataType::Float64,
        _ => dtype.clone(),
    }
}

/// Returns a view of `array`, which was cast from `original_dtype` to its canonical dtype.
fn view_array<'a>(name: &str, original_dtype: &DataType, array: &'a ArrayRef) -> ArrayView<'a> {
    let layout = match original_dtype {
        DataType::Null => ArrayLayout::Null,
        DataType::Dictionary(_, value_dtype) => return view_array(name, value_dtype, array),
        DataType::List(item) | DataType::LargeList(item) => {
            let lists = array.as_list::<i64>();
            let items = view_array(name, item.data_type(), lists.values()).into();
            ArrayLayout::List { offsets: lists.value_offsets(), items }
        }
        DataType::FixedSizeList(item, width) => {
            let items = view_array(name, item.data_type(), array.as_fixed_size_list().values());
            ArrayLayout::Array { width: *width as usize, items: items.into() }
        }
        DataType::Struct(fields) => ArrayLayout::Struct(
            (fields.iter().zip(array.as_struct().columns()))
                .map(|(field, values)| {
                    view_array(&format!("{name}.{}", field.name()), field.data_type(), values)
                })
                .collect(),
        ),
        _ => {
            let dtype_name = original_dtype.to_string();
            match view_scalars(original_dtype, array) {
                Some(scalars) => ArrayLayout::Scalars(ScalarView { dtype_name, ..scalars }),
                None => ArrayLayout::Unsupported(dtype_name),
            }
        }
    };
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let validity = nulls.map(|nulls| view_bitmap(nulls.inner()));
    ArrayView { name: name.to_owned(), validity, layout }
}

fn view_scalars<'a>(original_dtype: &DataType, array: &'a ArrayRef) -> Option<ScalarView<'a>> {
    Some(match array.data_type() {
        DataType::Float32 => ScalarView::from_f32(array.as_primitive::<Float32Type>().values()),
        DataType::Float64 => ScalarView::from_f64(array.as_primitive::<Float64Type>().values()),
        DataType::Int64 => {
            let values = array.as_primitive::<Int64Type>().values();
            match original_dtype.is_temporal() {
                true => ScalarView::from_times(values),
                false => ScalarView::from_integers(values, |value| value as f64),
            }
        }
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().values();
            ScalarView::from_integers(values, |value| value as f64)
        }
        DataType::Boolean => ScalarView::from_booleans(view_bitmap(array.as_boolean().values())),
        DataType::Date32 => ScalarView::from_dates(array.as_primitive::<Date32Type>().values()),
        DataType::BinaryView => {
            let values = array.as_binary_view();
            ScalarView::from_bytes(|i| values.value(i))
        }
        DataType::Utf8View => {
            let texts = array.as_string_view();
            ScalarView::from_texts(|i| texts.value(i))
        }
        _ => return None,
    })
}

fn view_bitmap(buffer: &BooleanBuffer) -> Bitmap<'_> {
    Bitmap { bytes: buffer.values(), offset: buffer.offset() }
}
