"""HTTP routers: the API, the pages, labeling and the study."""
