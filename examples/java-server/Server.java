import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.regex.Pattern;

/** An MCP server on stdio with one tool. It checks no path: toolcrib's grants decide what it reads. */
public class Server {
    private static final Pattern WORD = Pattern.compile("\\S+", Pattern.UNICODE_CHARACTER_CLASS);

    private static final String GREETING = """
        {"protocolVersion": "2025-11-25",
         "capabilities": {"tools": {}},
         "serverInfo": {"name": "words", "version": "1.0.0"}}""";

    private static final String TOOLS = """
        {"tools": [{
          "name": "count",
          "description": "Counts the words in a UTF-8 text file.",
          "inputSchema": {
            "type": "object",
            "properties": {"path": {"type": "string", "description": "An absolute path."}},
            "required": ["path"]
          }
        }]}""";

    public static void main(String[] args) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            try {
                var message = JsonParser.parseString(line).getAsJsonObject();
                // A notification has no id, and gets no answer.
                if (message.has("id")) {
                    out.println(answer(message));
                }
            } catch (JsonParseException | IllegalStateException e) {
                out.println(error(null, -32700, "The line is not a JSON object."));
            }
        }
    }

    private static JsonObject answer(JsonObject request) {
        var id = request.get("id");
        try {
            return switch (request.get("method").getAsString()) {
                case "initialize" -> reply(id, "result", JsonParser.parseString(GREETING));
                case "ping" -> reply(id, "result", new JsonObject());
                case "tools/list" -> reply(id, "result", JsonParser.parseString(TOOLS));
                case "tools/call" -> reply(id, "result", call(request.getAsJsonObject("params")));
                default -> error(id, -32601, "There is no such method.");
            };
        } catch (RuntimeException e) {
            return error(id, -32602, "The only tool is count, which takes a path.");
        }
    }

    private static JsonObject call(JsonObject params) {
        if (!params.get("name").getAsString().equals("count")) {
            throw new IllegalArgumentException();
        }
        var path = params.getAsJsonObject("arguments").get("path").getAsString();
        try {
            var words = WORD.matcher(Files.readString(Path.of(path))).results().count();
            return text(Long.toString(words), false);
        } catch (IOException | InvalidPathException e) {
            return text("Cannot read " + path + " (" + e.getClass().getSimpleName() + ")", true);
        }
    }

    private static JsonObject text(String text, boolean isError) {
        var block = new JsonObject();
        block.addProperty("type", "text");
        block.addProperty("text", text);
        var content = new JsonArray();
        content.add(block);
        var result = new JsonObject();
        result.add("content", content);
        result.addProperty("isError", isError);
        return result;
    }

    private static JsonObject error(JsonElement id, int code, String message) {
        var error = new JsonObject();
        error.addProperty("code", code);
        error.addProperty("message", message);
        return reply(id, "error", error);
    }

    private static JsonObject reply(JsonElement id, String key, JsonElement value) {
        var reply = new JsonObject();
        reply.addProperty("jsonrpc", "2.0");
        reply.add("id", id);
        reply.add(key, value);
        return reply;
    }
}
