import java.sql.*;
import java.util.*;

/** Uses the server as a JDBC tool does, and prints a line for each thing that it finds. */
public class Browse {
    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            List<String> row = new ArrayList<>();
            for (String column : columns) row.add(rows.getString(column));
            found.add(String.join(":", row));
        }
        System.out.println(label + "=" + String.join(",", found));
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], "dbmine", System.getenv("PGPASSWORD"))) {
            browse(connection.getMetaData());
            query(connection);
        }
    }

    static void browse(DatabaseMetaData catalog) throws SQLException {
        print("schemas", catalog.getSchemas(), "TABLE_SCHEM");
        print("tables", catalog.getTables(null, "main", "s%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
        print("escaped", catalog.getTables(null, null, "old\\_stores", null), "TABLE_SCHEM");
        print("columns", catalog.getColumns(null, "main", "stock", "%"), "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE");
        print("decimal", catalog.getColumns(null, "main", "stock", "price"), "COLUMN_SIZE", "DECIMAL_DIGITS", "REMARKS");
        print("keys", catalog.getPrimaryKeys(null, "main", "stock"), "COLUMN_NAME", "KEY_SEQ");
        print("references", catalog.getImportedKeys(null, "main", "stock"), "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME");
        print("indexes", catalog.getIndexInfo(null, "main", "stores", false, true), "COLUMN_NAME");
        System.out.println("types=" + catalog.getTypeInfo().next() + "," + !catalog.getSQLKeywords().isEmpty());
    }

    static void query(Connection connection) throws SQLException {
        // From its fifth run, the driver names the statement and asks for binary results.
        PreparedStatement fit = connection.prepareStatement(
            "SELECT count(DISTINCT cluster) AS k, ?::DECIMAL(9, 2) AS d, ?::DATE AS day, [1.5, 2]::DOUBLE[] AS a"
            + " FROM kmeans('customers', ?, features := ?)");
        List<String> fits = new ArrayList<>();
        for (int k = 1; k <= 8; k++) {
            fit.setBigDecimal(1, new java.math.BigDecimal("-10000.50"));
            fit.setObject(2, java.time.LocalDate.of(2024, 2, 29));
            fit.setInt(3, k);
            fit.setArray(4, connection.createArrayOf("text", new String[] {"age", "income"}));
            ResultSet row = fit.executeQuery();
            row.next();
            fits.add(row.getInt("k") + " " + row.getBigDecimal("d") + " " + row.getDate("day") + " "
                + Arrays.toString((Object[]) row.getArray("a").getArray()));
        }
        System.out.println("fits=" + String.join(";", fits));

        connection.createStatement().execute("CREATE TEMP TABLE visits (id INTEGER, seen TIMESTAMP, day DATE)");
        connection.setAutoCommit(false);
        PreparedStatement insert = connection.prepareStatement("INSERT INTO visits VALUES (?, ?, ?)");
        for (int id = 0; id < 7; id++) {
            insert.setInt(1, id);
            insert.setTimestamp(2, Timestamp.valueOf("2024-02-29 01:02:03.5"));
            insert.setDate(3, java.sql.Date.valueOf("2024-03-01"));
            insert.addBatch();
        }
        System.out.println("batch=" + Arrays.stream(insert.executeBatch()).sum());
        connection.commit();
        connection.createStatement().executeUpdate("DELETE FROM visits");
        connection.rollback();
        print("visits", connection.createStatement().executeQuery("SELECT count(*) AS n, seen, day FROM visits GROUP BY ALL"), "n", "seen", "day");

        Statement paged = connection.createStatement();
        paged.setFetchSize(2);
        ResultSet rows = paged.executeQuery("SELECT range AS n FROM range(5)");
        print("inner", connection.createStatement().executeQuery("SELECT 1 AS n"), "n");
        print("paged", rows, "n");
        try {
            connection.createStatement().execute("FROM nowhere");
        } catch (SQLException error) {
            System.out.println("state=" + error.getSQLState());
        }
    }
}
