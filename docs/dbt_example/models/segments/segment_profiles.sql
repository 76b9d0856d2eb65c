SELECT * FROM cluster_profile((SELECT age, income, cluster FROM {{ ref('customer_segments') }}))
