"""The web page that `hpod dashboard` serves, and the report that `hpod export` writes."""
