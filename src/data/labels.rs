//! The reserved label codes, and the encoding of labels as consecutive class indices.

/// The label of a row that belongs to no cluster.
pub const NOISE: u32 = u32::MAX - 1;

/// The label of a row that is excluded from scoring. Its features are never read.
pub const MISSING: u32 = u32::MAX;

/// Maps the distinct label codes, in ascending order, to the class indices 0, 1, 2, and so on.
pub(crate) struct LabelEncoder {
    /// The code of each class, in ascending order.
    pub codes: Vec<u32>,
    /// The class index of each code. It is empty if the codes are too sparse for a lookup table.
    table: Vec<u32>,
}

impl LabelEncoder {
    pub fn new(labels: impl ExactSizeIterator<Item = u32> + Clone) -> Self {
        let row_count = labels.len();
        let class_codes = labels.filter(|&code| code < NOISE);
        let table_size = class_codes.clone().max().map_or(0, |code| code as usize + 1);
        if table_size > 4 * row_count {
            let mut codes: Vec<u32> = class_codes.collect();
            codes.sort_unstable();
            codes.dedup();
            return Self { codes, table: Vec::new() };
        }
        let mut table = vec![NOISE; table_size];
        class_codes.for_each(|code| table[code as usize] = 0);
        let codes: Vec<u32> =
            (0..table_size as u32).filter(|&code| table[code as usize] == 0).collect();
        for (class_index, &code) in (0..).zip(&codes) {
            table[code as usize] = class_index;
        }
        Self { codes, table }
    }

    /// Returns the class index of `code`, or [`NOISE`] if no class has that code.
    #[inline]
    pub fn encode_label(&self, code: u32) -> u32 {
        match self.table.get(code as usize) {
            Some(&class_index) => class_index,
            None => self.codes.binary_search(&code).map_or(NOISE, |class_index| class_index as u32),
        }
    }
}
