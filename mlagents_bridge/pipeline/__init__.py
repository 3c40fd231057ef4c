"""The library's entry points, each a short run of calls into the layers below."""
