//! Arrow's bitmap, which stores validity and Boolean values.

/// A borrowed bitmap, least significant bit first.
#[derive(Clone, Copy)]
pub struct Bitmap<'a> {
    pub bytes: &'a [u8],
    /// The number of bits in `bytes` before the first value.
    pub offset: usize,
}

impl Bitmap<'_> {
    #[inline]
    pub fn get(self, value_index: usize) -> bool {
        let bit_index = self.offset + value_index;
        self.bytes[bit_index / 8] >> (bit_index % 8) & 1 == 1
    }
}
