"""One module per question: each turns a study into report sections."""

__all__: list[str] = []
