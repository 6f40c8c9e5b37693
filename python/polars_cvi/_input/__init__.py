"""Conversion, selection and validation of the data that users pass outside an expression."""
