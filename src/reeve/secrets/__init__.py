"""Finding secrets, hiding them behind placeholders, and putting them back."""
