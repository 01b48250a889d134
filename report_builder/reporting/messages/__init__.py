"""The report's text. `catalogs/` holds the sentences; these modules select and fill them."""
