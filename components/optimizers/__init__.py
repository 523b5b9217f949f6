"""The optimisers of the hidden matrices. All other weights always get AdamW."""
