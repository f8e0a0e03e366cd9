"""What is inside a body: recognising pictures, undoing content codings and making placeholders."""
