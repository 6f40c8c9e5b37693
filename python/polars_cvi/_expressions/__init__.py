"""The public expressions. Each function only documents and forwards its arguments."""
