-- Fitted at the first build and then kept, so that the segments' numbers keep their meaning.
-- To fit again, and label everyone again: dbt build --full-refresh
{{ config(materialized='incremental') }}

{% if is_incremental() %}
SELECT * FROM {{ this }} LIMIT 0
{% else %}
SELECT * FROM kmeans_fit({{ ref('customers') }}, 3, features := ['age', 'income'])
{% endif %}
