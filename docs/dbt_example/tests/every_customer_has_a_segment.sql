SELECT id FROM {{ ref('customers') }} ANTI JOIN {{ ref('customer_segments') }} USING (id)
