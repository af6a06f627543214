"""Making a trained model cheaper, with linear bottlenecks and fewer channels."""
