import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Fetches a URL twice with one client, and prints each answer's version of HTTP and its body. */
public class Fetch {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).build();
        for (int round = 0; round < 2; round++) {
            var response = client.send(request, HttpResponse.BodyHandlers.ofString());
            System.out.print(response.version() + " " + response.body());
        }
    }
}
