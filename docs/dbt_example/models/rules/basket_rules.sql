SELECT * FROM apriori({{ ref('sales') }}, 0.05, 0.6, min_lift := 1.2)
