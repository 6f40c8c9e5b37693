//! Conversion of Polars arrays to the reader's [`ArrayView`].

use polars_arrow::array::{
    Array, BinaryViewArray, BooleanArray, FixedSizeListArray, ListArray, PrimitiveArray,
    StructArray, Utf8ViewArray,
};
use polars_arrow::types::NativeType;
use polars_core::prelude::{DataType, Float16Type, PolarsNumericType};

use crate::io::reader::{ArrayLayout, ArrayView, Bitmap, Integer, ScalarView};

/// The element type of a Float16 array, which `polars-core` does not export by name.
type Float16 = <Float16Type as PolarsNumericType>::Native;

/// Returns a view of `array`, which holds values of `dtype` in their physical type.
pub fn view_array<'a>(name: &str, dtype: &'a DataType, array: &'a dyn Array) -> ArrayView<'a> {
    let layout = match dtype {
        DataType::Null => ArrayLayout::Null,
        &DataType::Array(ref item_dtype, width) => {
            let items = downcast_array::<FixedSizeListArray>(array).values().as_ref();
            ArrayLayout::Array { width, items: view_array(name, item_dtype, items).into() }
        }
        DataType::List(item_dtype) => {
            let lists = downcast_array::<ListArray<i64>>(array);
            let items = view_array(name, item_dtype, lists.values().as_ref()).into();
            ArrayLayout::List { offsets: lists.offsets().as_slice(), items }
        }
        DataType::Struct(fields) => ArrayLayout::Struct(
            (fields.iter().zip(downcast_array::<StructArray>(array).values()))
                .map(|(field, values)| {
                    view_array(&format!("{name}.{}", field.name), &field.dtype, values.as_ref())
                })
                .collect(),
        ),
        _ => {
            let dtype_name = format_dtype(dtype);
            match view_scalars(dtype, array) {
                Some(scalars) => ArrayLayout::Scalars(ScalarView { dtype_name, ..scalars }),
                None => ArrayLayout::Unsupported(dtype_name),
            }
        }
    };
    let validity = array.validity().filter(|_| !dtype.is_null() && array.null_count() > 0);
    ArrayView { name: name.to_owned(), validity: validity.map(view_bitmap), layout }
}

/// Formats `dtype` for an error message, omitting the categories of an Enum.
pub fn format_dtype(dtype: &DataType) -> String {
    if dtype.is_enum() { "Enum".to_owned() } else { format!("{dtype:?}") }
}

fn view_scalars<'a>(dtype: &'a DataType, array: &'a dyn Array) -> Option<ScalarView<'a>> {
    macro_rules! view_integers {
        ($type:ty) => {
            ScalarView::from_integers(get_values::<$type>(array), |value| value as f64)
        };
    }
    Some(match dtype {
        DataType::Int8 => view_integers!(i8),
        DataType::Int16 => view_integers!(i16),
        DataType::Int32 => view_integers!(i32),
        DataType::Int64 => view_integers!(i64),
        DataType::Int128 => view_integers!(i128),
        DataType::UInt8 => view_integers!(u8),
        DataType::UInt16 => view_integers!(u16),
        DataType::UInt32 => view_integers!(u32),
        DataType::UInt64 => view_integers!(u64),
        DataType::UInt128 => view_integers!(u128),
        DataType::Float16 => ScalarView::from_floats(get_values(array), Float16::from),
        DataType::Float32 => ScalarView::from_f32(get_values(array)),
        DataType::Float64 => ScalarView::from_f64(get_values(array)),
        DataType::Decimal(_, scale) => ScalarView::from_decimals(get_values(array), *scale as u32),
        DataType::Boolean => {
            ScalarView::from_booleans(view_bitmap(downcast_array::<BooleanArray>(array).values()))
        }
        DataType::Date => ScalarView::from_dates(get_values(array)),
        DataType::Datetime(..) | DataType::Duration(_) | DataType::Time => {
            ScalarView::from_times(get_values(array))
        }
        DataType::Binary => {
            let values = downcast_array::<BinaryViewArray>(array);
            ScalarView::from_bytes(|i| values.value(i))
        }
        DataType::String => {
            let texts = downcast_array::<Utf8ViewArray>(array);
            ScalarView::from_texts(|i| texts.value(i))
        }
        DataType::Categorical(..) | DataType::Enum(..) => match dtype.to_physical() {
            DataType::UInt8 => view_categories::<u8>(dtype, array),
            DataType::UInt16 => view_categories::<u16>(dtype, array),
            _ => view_categories::<u32>(dtype, array),
        },
        _ => return None,
    })
}

/// Returns a view of a Categorical, which sorts by text, or of an Enum, which sorts by category id.
fn view_categories<'a, T>(dtype: &'a DataType, array: &'a dyn Array) -> ScalarView<'a>
where
    T: NativeType + Integer + Into<u32> + TryFrom<u32>,
{
    let mapping = dtype.cat_mapping().expect("`dtype` is Categorical or Enum");
    let get_category = |id| mapping.cat_to_str(id).expect("a non-null value has a category");
    let find_id = dtype.is_enum().then_some(|text: &str| mapping.get_cat(text));
    ScalarView::from_categories(get_values::<T>(array), get_category, find_id)
}

fn view_bitmap(bitmap: &polars_arrow::bitmap::Bitmap) -> Bitmap<'_> {
    let (bytes, offset, _) = bitmap.as_slice();
    Bitmap { bytes, offset }
}

/// Returns the values of a primitive `array`. Those of nulls are unspecified.
pub fn get_values<T: NativeType>(array: &dyn Array) -> &[T] {
    downcast_array::<PrimitiveArray<T>>(array).values().as_slice()
}

/// Returns `array` as the concrete type that its dtype implies.
pub fn downcast_array<A: 'static>(array: &dyn Array) -> &A {
    array.as_any().downcast_ref().expect("a dtype has one physical array type")
}
