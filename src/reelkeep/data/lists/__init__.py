"""List files: one clip per row, as spreadsheets and scripts save them."""
