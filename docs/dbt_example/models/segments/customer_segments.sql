-- Each build scores only the customers that have no segment yet, from the stored model.
{{ config(materialized='incremental') }}

WITH arrivals AS (
    SELECT * FROM {{ ref('customers') }}
    {% if is_incremental() %}
    ANTI JOIN {{ this }} USING (id)
    {% endif %}
)
SELECT *, '{{ invocation_id }}' AS scored_by_run
FROM cluster_predict({{ ref('segment_model') }}, arrivals)
