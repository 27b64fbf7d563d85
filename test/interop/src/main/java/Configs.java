import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Optional;
import org.redisson.config.Config;

final class Configs {
  /** `yaml` is Redisson's own configuration format. A `prefix` becomes its nameMapper. */
  static Config read(String yaml, String prefix) throws Exception {
    Config config = Config.fromYAML(yaml);
    if (prefix.isEmpty()) return config;

    // The setter and its interface both moved in Redisson 4.
    Object target = mapperSetter(config).isPresent() ? config : config.useSingleServer();
    Method setter = mapperSetter(target).orElseThrow();
    Object mapper =
        Proxy.newProxyInstance(
            Configs.class.getClassLoader(),
            setter.getParameterTypes(),
            (self, method, args) ->
                switch (method.getName()) {
                  case "map" -> prefix + args[0];
                  case "unmap" -> ((String) args[0]).substring(prefix.length());
                  default -> method.invoke(prefix, args);
                });
    setter.invoke(target, mapper);
    return config;
  }

  private static Optional<Method> mapperSetter(Object config) {
    return Arrays.stream(config.getClass().getMethods())
        .filter(method -> method.getName().equals("setNameMapper"))
        .findFirst();
  }
}
