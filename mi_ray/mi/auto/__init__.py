"""The default estimator: fits several critics and chooses among them on validation rows."""
