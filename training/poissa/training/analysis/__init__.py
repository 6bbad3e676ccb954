"""What a fitted model says about the predictors. All of it is association, not cause."""
