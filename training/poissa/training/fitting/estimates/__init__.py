"""Fitted parameters with their 95% credible intervals, as a model stores and reports them."""
