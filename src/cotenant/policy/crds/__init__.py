"""The CustomResourceDefinitions, generated from the declarations that the code reads."""
