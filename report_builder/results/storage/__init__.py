"""The saved form of results: serialization, checksums, reading and format migrations."""
