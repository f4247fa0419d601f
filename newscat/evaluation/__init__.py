"""Model evaluation (`evaluate`) and data set checks (`audit`)."""
