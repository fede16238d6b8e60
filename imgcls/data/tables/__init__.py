"""What manifests and Parquet files share: reading cells, and finding which columns mean what."""
