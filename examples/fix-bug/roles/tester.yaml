goal: Run the package's tests and report what fails. Change nothing.
frontmatter:
  oneOf:
    - properties:
        $status: { const: passed }
    - properties:
        $status: { const: failed }
        package: { type: string, examples: ["."] }
        failures:
          type: array
          minItems: 1
          items:
            type: object
            properties:
              test: { type: string }
              message: { type: string }
            required: [test]
      required: [$status, package, failures]
