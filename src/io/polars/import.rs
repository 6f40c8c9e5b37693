//! Import of the plugin's inputs through the Arrow C data interface.
//!
//! The import in `polars-ffi` hashes the text of every row of a Categorical in unoptimized code,
//! and panics on an array that it cannot read.

use std::ffi::c_void;
use std::slice::from_raw_parts;

use polars_arrow::array::{
    Array, ArrayRef, DictionaryArray, DictionaryKey, ListArray, PrimitiveArray,
};
use polars_arrow::ffi::{self, ArrowArray, ArrowSchema};
use polars_core::prelude::{ArrowDataType, ArrowField, DataType, Field, Series};
use polars_ffi::version_0::SeriesExport;

use super::adapter::{downcast_array, get_values};
use crate::io::reader::Result;

/// A mirror of [`SeriesExport`], whose layout the plugin ABI fixes, but whose fields are private.
#[repr(C)]
struct RawSeriesExport {
    field: *const ArrowSchema,
    chunks: *const *const ArrowArray,
    chunk_count: usize,
    release_and_private_data: [*const c_void; 2],
}

const _: () = assert!(size_of::<RawSeriesExport>() == size_of::<SeriesExport>());

/// Imports `schema`, with each Arrow tensor as a plain Array.
///
/// # Safety
///
/// `schema` must be valid.
pub unsafe fn import_field(schema: &ArrowSchema) -> Result<ArrowField> {
    // SAFETY: guaranteed by the caller.
    let mut field = unsafe { ffi::import_field_from_c(schema) }?;
    let column_name = field.name.split_once(':').map_or_default(|(_, name)| name);
    normalize_dtype(&mut field.dtype, column_name)?;
    Ok(field)
}

/// Replaces each tensor in `dtype` with its storage type, and rejects an Array of width 0, which
/// Polars cannot import.
fn normalize_dtype(dtype: &mut ArrowDataType, column_name: &str) -> Result<()> {
    match dtype {
        ArrowDataType::Extension(tensor) if tensor.name == "arrow.fixed_shape_tensor" => {
            *dtype = tensor.inner.clone();
            normalize_dtype(dtype, column_name)
        }
        ArrowDataType::FixedSizeList(_, 0) => Err(format!(
            "column '{column_name}' is an Array of width 0, which holds no feature; exclude it"
        )
        .into()),
        ArrowDataType::FixedSizeList(item, _) | ArrowDataType::LargeList(item) => {
            normalize_dtype(&mut item.dtype, column_name)
        }
        ArrowDataType::Struct(fields) => {
            fields.iter_mut().try_for_each(|field| normalize_dtype(&mut field.dtype, column_name))
        }
        _ => Ok(()),
    }
}

/// Moves the chunks of `export` into a Series, and releases `export`.
///
/// # Safety
///
/// `export` must be valid, and must still own its chunks.
pub unsafe fn import_series(export: SeriesExport) -> Result<Series> {
    // SAFETY: the two types have the same layout, and each chunk is moved out once.
    let (field, chunks) = unsafe {
        let raw_export = &*std::ptr::from_ref(&export).cast::<RawSeriesExport>();
        let pointers = from_raw_parts(raw_export.chunks, raw_export.chunk_count);
        let chunks: Vec<ArrowArray> = pointers.iter().map(|pointer| pointer.read()).collect();
        let field = import_field(&*raw_export.field)?;
        let import_chunk = |chunk| Ok(ffi::import_array_from_c(chunk, field.dtype.clone())?);
        let chunks = chunks.into_iter().map(import_chunk).collect::<Result<Vec<ArrayRef>>>()?;
        (field, chunks)
    };

    let Field { name, dtype } = Field::from(&field);
    let Some(category_dtype) = dtype.inner_dtype().filter(|inner| inner.cat_mapping().is_ok())
    else {
        let metadata = field.metadata.as_deref();
        // SAFETY: the chunks were imported with this dtype.
        return Ok(unsafe {
            Series::_try_from_arrow_unchecked_with_md(name, chunks, &field.dtype, metadata)
        }?);
    };
    let convert_keys = match category_dtype.to_physical() {
        DataType::UInt8 => to_category_ids::<u8>,
        DataType::UInt16 => to_category_ids::<u16>,
        _ => to_category_ids::<u32>,
    };
    let chunks = chunks.iter().map(|lists| convert_keys(lists.as_ref(), category_dtype));
    let chunks = chunks.collect::<Result<_>>()?;
    // SAFETY: the chunks hold ids from the category mapping of this dtype.
    Ok(unsafe { Series::from_chunks_and_dtype_unchecked(name, chunks, &dtype) })
}

/// Converts `lists` of dictionary keys to Lists of the category ids of `dtype`, with one lookup for
/// each category.
fn to_category_ids<K: DictionaryKey>(lists: &dyn Array, dtype: &DataType) -> Result<ArrayRef> {
    let lists = downcast_array::<ListArray<i64>>(lists);
    let dictionary = downcast_array::<DictionaryArray<K>>(lists.values().as_ref());
    let categories = Series::from_arrow("".into(), dictionary.values().clone())?.cast(dtype)?;
    let categories = categories.to_physical_repr().rechunk();
    let ids_by_key = get_values::<K>(categories.chunks()[0].as_ref());
    // The key of a null may be out of range.
    let find_id = |&key: &K| key.try_into().ok().and_then(|i: usize| ids_by_key.get(i).copied());
    let keys = dictionary.keys();
    let ids = keys.values().iter().map(|key| find_id(key).unwrap_or_default()).collect();
    let ids = PrimitiveArray::from_vec(ids).with_validity(keys.validity().cloned());
    let list_dtype = ListArray::<i64>::default_datatype(ids.dtype().clone());
    let validity = lists.validity().cloned();
    Ok(ListArray::new(list_dtype, lists.offsets().clone(), ids.boxed(), validity).boxed())
}
