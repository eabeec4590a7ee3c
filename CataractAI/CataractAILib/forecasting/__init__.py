"""Error forecasts and the alerts raised from them."""
