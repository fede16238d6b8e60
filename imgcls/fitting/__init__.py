"""From a config and a source to a finished run: its plan, its data, its calibration and its scores."""
