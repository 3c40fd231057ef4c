"""The rules that a freshly compiled model keeps to: a small core of operator forms that every engine gets right."""
