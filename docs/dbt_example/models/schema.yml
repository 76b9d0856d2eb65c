version: 2

models:
  - name: customer_segments
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: cluster
        data_tests: [not_null]
  - name: basket_rules
    columns:
      - name: rule
        data_tests: [unique, not_null]
